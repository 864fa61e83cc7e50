
# Repeat every fit, and print it beside samgep's. Run in this folder: Rscript compare.R

blocks <- read.csv("blocks.csv")
python <- read.csv("python.csv", colClasses = c(term = "character"), na.strings = "")
python$r <- NA
for (i in seq_len(nrow(blocks))) {
  block <- blocks[i, ]
  data <- read.csv(paste0(block$block, ".csv"))
  values <- try(fitters[[block$fitter]](data, block$reml == 1, block$phi, block$power))
  rows <- python$block == block$block
  if (is.numeric(values)) python$r[rows] <- values[python$key[rows]]
}
python$difference <- python$python - python$r
python$agrees <- !is.na(python$r) & abs(python$difference) <= python$tolerance
options(width = 150)
print(python[c("block", "term", "python", "r", "difference", "agrees")], digits = 9, row.names = FALSE)
cat(sum(python$agrees), "of", nrow(python), "values agree.\n")
