\name{estimates}
\alias{estimates}
\alias{cumulative_incidence}
\alias{mean_episodes}
\alias{restricted_mean}
\alias{episode_rate}
\alias{annual_rate}
\alias{share_with_event}
\alias{risk_difference}
\alias{risk_ratio}
\alias{restricted_mean_difference}
\alias{rate_ratio}
\alias{hazard_ratio}
\alias{proportional_hazards}
\alias{totals}
\alias{at_risk}
\alias{baseline_table}
\alias{balance}
\title{Label-Corrected Estimates}
\description{
Each starts from the textbook estimate in the reviewed charts, and sharpens it with everyone's predictions.
The intervals hold even if the model is wrong. With every chart read, the results are those of \pkg{survival}
(with Breslow's ties and robust errors) and of \code{glm} with a sandwich. Death competes with the phenotype.
}
\usage{
cumulative_incidence(model, data = NULL, by = NULL, times = NULL, ...)
mean_episodes(model, data = NULL, by = NULL, times = NULL, ...)
restricted_mean(model, data = NULL, by = NULL, times, ...)
episode_rate(model, data = NULL, by = NULL, ...)
annual_rate(model, data = NULL, by = NULL, ...)
share_with_event(model, data = NULL, by = NULL, ...)
risk_difference(model, data = NULL, by, times, ...)
risk_ratio(model, data = NULL, by, times, ...)
restricted_mean_difference(model, data = NULL, by, times, ...)
rate_ratio(model, data = NULL, formula, by = NULL, ...)
hazard_ratio(model, data = NULL, formula, by = NULL, ...)
proportional_hazards(model, data = NULL, formula, ...)
totals(model, data = NULL, by = NULL, ...)
at_risk(model, data = NULL, by = NULL, times = NULL, ...)
baseline_table(model, data = NULL, by = NULL, ...)
balance(model, data = NULL, treatment_weights, ...)
}
\arguments{
\item{model}{A fit from \code{\link{samgep}}; or any classifier's held-out predictions, as a data frame of
  \code{patient}, \code{time} and \code{probability}; or \code{NULL} for the reviewed charts alone.}
\item{data}{The cohort: all patients, with labels where a chart was read. By default, the fit's own.}
\item{by}{The names of covariates to estimate within, or whose groups to compare.}
\item{times}{Elapsed times, in periods.}
\item{formula}{A right-hand side, such as \code{~ arm * sex + ns(age, 3) + strata(site)}. It is parsed, not
  run, so it can name only columns of the data.}
\item{treatment_weights}{A model of treatment, such as \code{arm ~ age + sex}.}
\item{...}{Arguments of Python's \code{samgep.estimate.Analysis} and of its method of the same name, such as
  \code{review_log}, \code{confidence}, \code{compare = TRUE}, \code{treatment_weights},
  \code{events = "all"} or \code{competing = "fine-gray"}. Without a fit, also the names of the data's columns,
  as for \code{\link{samgep}}.}
}
\value{
A \code{\link{samgep_estimate}}. \code{totals}, \code{at_risk}, \code{baseline_table} and \code{balance} give
plain data frames.
}
\examples{
\donttest{
if (samgep_available()) {
  study <- example_study()
  cohort <- cohort_from_events(study$events, follow_up = study$follow_up,
    review = subset(study$charts, patient <= 100), covariates = c("arm", "age"))
  hazard_ratio(samgep(cohort), cohort, ~ arm + age)
}
}
}
