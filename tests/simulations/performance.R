# The measures of Morris, White and Crowther (2019) and their Monte Carlo errors, from the paper's formulas.
# Rscript performance.R rsimsum.csv
fits <- na.omit(read.csv(commandArgs(TRUE)[1]))
first <- fits$method[1]

measures <- function(own) {
  n <- nrow(own)
  theta <- own$truth[1]
  empirical <- sd(own$estimate)
  model <- sqrt(mean(own$se^2))
  squares <- (own$estimate - theta)^2
  mse_error <- sqrt(sum((squares - mean(squares))^2) / (n * (n - 1)))
  share <- function(happened) c(mean(happened), sqrt(mean(happened) * (1 - mean(happened)) / n))
  both <- merge(own, fits[fits$method == first, ], by = c("scenario", "replicate"))
  gain <- var(both$estimate.y) / var(both$estimate.x)
  table <- rbind(
    bias = c(mean(own$estimate) - theta, empirical / sqrt(n)),
    empirical_se = c(empirical, empirical / sqrt(2 * (n - 1))),
    model_se = c(model, sqrt(var(own$se^2) / (4 * n * model^2))),
    model_se_error = 100 * c(
      model / empirical - 1, model / empirical * sqrt(var(own$se^2) / (4 * n * model^4) + 1 / (2 * (n - 1)))
    ),
    mse = c(mean(squares), mse_error),
    rmse = c(sqrt(mean(squares)), mse_error / (2 * sqrt(mean(squares)))),
    coverage = share(own$low <= theta & theta <= own$high),
    bias_eliminated_coverage = share(own$low <= mean(own$estimate) & mean(own$estimate) <= own$high),
    width = c(mean(own$high - own$low), sd(own$high - own$low) / sqrt(n)),
    power = share(own$low > 0 | own$high < 0),
    relative_precision = c(
      100 * (gain - 1),
      200 * gain * sqrt(max(1 - cor(both$estimate.x, both$estimate.y)^2, 0) / (nrow(both) - 1))
    )
  )
  data.frame(scenario = own$scenario[1], method = own$method[1], metric = rownames(table), mean = table[, 1], mcse = table[, 2])
}

write.csv(do.call(rbind, lapply(split(fits, fits[c("scenario", "method")]), measures)), row.names = FALSE)
