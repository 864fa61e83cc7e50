
# Repeat every fit. Run in this folder: Rscript compare.R

blocks <- read.csv("blocks.csv")
wanted <- read.csv("python.csv")
r <- rep(NA, nrow(wanted))
for (i in seq_len(nrow(blocks))) {
  block <- blocks[i, ]
  data <- read.csv(paste0(block$block, ".csv"))
  values <- try(fitters[[block$fitter]](data, block$reml == 1, block$phi, block$power))
  rows <- wanted$block == block$block
  if (is.numeric(values)) r[rows] <- values[wanted$key[rows]]
}
