\name{example_cohort}
\alias{example_cohort}
\title{Simulate a Small Cohort}
\description{Twelve periods of seven counts for each patient. Five of the counts rise during a relapse.}
\usage{example_cohort(patients = 200, reviewed = 50)}
\arguments{
\item{patients}{The number of patients.}
\item{reviewed}{How many of them have labels.}
}
\value{A data frame with \code{patient}, \code{time}, \code{label}, \code{utilization} and the counts.}
\examples{
set.seed(1)
head(example_cohort())
}
