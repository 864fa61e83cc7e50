
# R's values beside samgep's.

python <- read.csv("python.csv", colClasses = c(term = "character"), na.strings = "")
python$r <- r
python$difference <- python$python - python$r
python$agrees <- !is.na(python$r) & abs(python$difference) <= python$tolerance
options(width = 150)
print(python[c("block", "term", "python", "r", "difference", "agrees")], digits = 9, row.names = FALSE)
cat(sum(python$agrees), "of", nrow(python), "values agree.\n")
