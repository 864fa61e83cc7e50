skip_if_not(samgep_available() || nzchar(Sys.getenv("CI")), "the samgep command is not installed")

build <- function(...) suppressMessages(cohort_from_events(...))

test_that("with every chart read, cgd gives survival's and glm's answers", {
  skip_if_not_installed("survival")
  cgd <- survival::cgd
  last <- cgd[!duplicated(cgd$id, fromLast = TRUE), ]
  follow_up <- data.frame(patient = last$id, start = 0, end = last$tstop, treat = last$treat, age = last$age)
  charts <- data.frame(patient = cgd$id, time = ifelse(cgd$status == 1, cgd$tstop, NA))
  events <- data.frame(patient = cgd$id, time = cgd$tstart, code = "visit")
  cohort <- build(events, 30, follow_up, charts, c("treat", "age"))

  ours <- hazard_ratio(NULL, cohort, ~ treat + age, events = "all")
  cox <- survival::coxph(survival::Surv(tstart, tstop, status) ~ treat + age, cgd, cluster = id, ties = "breslow")
  expect_equal(coef(ours), coef(cox), tolerance = 1e-6, ignore_attr = TRUE)
  expect_equal(vcov(ours), vcov(cox), tolerance = 1e-5, ignore_attr = TRUE)
  expect_equal(confint(ours), confint(cox), tolerance = 1e-5, ignore_attr = TRUE)
  expect_equal(vcov(ours[2, ]), vcov(ours)[2, 2, drop = FALSE])
  expect_named(ours, c("term", "estimate", "std.error", "conf.low", "conf.high", "p.value"))
  expect_output(print(summary(ours)), "Hazard ratio.*128 reviewed charts")
  expect_error(confint(ours, level = 0.9), "confidence = 0.9")

  poisson <- glm(status ~ treat + offset(log(tstop - tstart)), poisson, cgd)
  expect_equal(coef(rate_ratio(NULL, cohort, ~treat)), coef(poisson)[2], tolerance = 1e-6, ignore_attr = TRUE)
  curves <- cumulative_incidence(NULL, cohort, by = "treat", times = c(4, 8))
  first <- survival::survfit(survival::Surv(tstop, status) ~ treat, cgd[cgd$enum == 1, ])
  expect_equal(curves$estimate, 1 - summary(first, times = c(120, 240))$surv)
  expect_identical(levels(curves$treat), levels(cgd$treat))

  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  expect_identical(plot(curves), curves)
  expect_identical(plot(ours), ours)
  expect_error(rate_ratio(NULL, cohort, status ~ treat), "no left side")
  expect_error(episode_rate(NULL, cohort, colour = "red"), "unexpected keyword argument 'colour'")
})

test_that("factors, dates and 64-bit ids come back as they went in", {
  skip_if_not_installed("bit64")
  set.seed(2)
  study <- example_study(40)
  ids <- bit64::as.integer64("-9007199254740993") - 0:39
  study <- lapply(study, function(table) `[[<-`(table, "patient", value = ids[table$patient]))
  study$follow_up$stage <- ordered(rep(c("10", "2"), 20), c("2", "10"))
  study$follow_up$smoker <- study$follow_up$age > 45
  covariates <- c("arm", "stage", "smoker")
  cohort <- build(study$events, follow_up = study$follow_up, covariates = covariates)
  first <- cohort[match(as.character(ids), as.character(cohort$patient)), c("patient", covariates)]
  expect_identical(as.list(first), as.list(study$follow_up[c("patient", covariates)]))

  log <- next_charts(cohort, 10)
  expect_s3_class(log$patient, "integer64")
  sheet <- write_review_sheet(cohort, log, tempfile(fileext = ".csv"))
  expect_identical(read.csv(sheet, colClasses = "character")$patient, as.character(log$patient))
  labelled <- suppressMessages(apply_review(cohort, study$charts[as.character(study$charts$patient) %in% as.character(log$patient), ]))
  expect_setequal(as.character(labelled$patient[!is.na(labelled$label)]), as.character(log$patient))
  expect_identical(labelled$stage, cohort$stage)
})

test_that("an open end is cut by the study's, and missing dates raise no warning", {
  follow_up <- data.frame(patient = 1:2, start = as.Date("2020-01-01"), end = as.Date(c("9999-12-31", "2020-01-31")))
  events <- data.frame(patient = 1:2, date = as.Date("2020-01-10"), code = "G35")
  charts <- data.frame(patient = 1:2, date = as.Date(c("2020-02-10", NA)))
  expect_silent(cohort <- build(events, "month", follow_up, charts, end = as.Date("2020-03-31")))
  expect_equal(cohort$label, c(0, 1, 0, 0))
})

test_that("one process serves a series of calls, and is replaced if it dies", {
  data <- example_cohort(reviewed = 200)
  process <- function() readLines(in_session("process"))
  rate <- episode_rate(NULL, data)
  first <- process()
  expect_identical(episode_rate(NULL, data), rate)
  expect_identical(process(), first)
  tools::pskill(as.integer(first), tools::SIGKILL)
  expect_error(episode_rate(NULL, data), "ended")
  expect_identical(episode_rate(NULL, data), rate)
})
