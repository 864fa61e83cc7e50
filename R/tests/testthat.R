library(testthat)
library(samgepr)

test_check("samgepr")
