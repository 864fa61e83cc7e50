# Times the R package SAMGEP on the tables that _r_package.py writes.
# Arguments: the folder, and "fixed" or "tuned". Prints the CPU seconds.
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) read.csv(file.path(arguments[1], name))
train <- read("train.csv")
test <- read("test.csv")
embeddings <- as.matrix(read("embeddings.csv"))
settings <- if (arguments[2] == "fixed") list(lambda = 0.05, r = 0.25, alpha = 0.5) else list()

suppressMessages(library(SAMGEP))
set.seed(0)
seconds <- system.time(
  result <- do.call(samgep, c(
    list(train, test, Cindices = 5:ncol(train), V = embeddings, observed = read("observed.csv")$ID),
    settings
  ))
)
write.csv(data.frame(probability = result$margMix), file.path(arguments[1], "predictions.csv"), row.names = FALSE)
cat("\n", sum(seconds[names(seconds) != "elapsed"]), "\n")
