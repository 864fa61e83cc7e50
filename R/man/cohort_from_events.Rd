\name{cohort_from_events}
\alias{cohort_from_events}
\alias{cohort_from_omop}
\title{Count Dated Events by Patient and Period}
\description{
Builds the table that \code{\link{samgep}} and the estimates take, and says what was left out of it.
Each table may be a data frame or the path of a file.
}
\usage{
cohort_from_events(events, period = "month", follow_up = NULL, review = NULL,
                   covariates = NULL, ...)

cohort_from_omop(cdm, period = "month", follow_up = NULL, review = NULL,
                 covariates = NULL, ...)
}
\arguments{
\item{events}{One row per event: \code{patient}, \code{date} or \code{time}, and \code{code}.}
\item{cdm}{A folder of OMOP tables, or a DuckDB file.}
\item{period}{Such as \code{"month"} or \code{"2 weeks"}; a number for numeric times.}
\item{follow_up}{The patients to keep: \code{patient}, \code{start}, \code{end}, covariates, and perhaps
  \code{exit} (\code{"death"} or \code{"censored"}). Back-to-back spans let covariates vary in time.}
\item{review}{The reviewed charts: \code{patient}, and a \code{date} or a \code{start} and an \code{end}.
  A row without a date means that the chart was read and has no event.}
\item{covariates}{The names of columns of \code{follow_up}. A factor's first level is its reference.}
\item{...}{Other arguments of the Python function of the same name, such as \code{features}, \code{phenotype},
  or \code{exits = c(transplant = "death")}.}
}
\value{
A data frame with one row per patient and period. Its columns that start with \code{samgep_} hold the exact
dates, exits and review design: keep them when you filter or sort it. Ids and covariates have the classes that
they were given in. Ids from a file that are too long for a double are text.
}
\examples{
\donttest{
if (samgep_available()) {
  study <- example_study(50)
  cohort_from_events(study$events, follow_up = study$follow_up, covariates = "arm")[1:3, 1:8]
}
}
}
