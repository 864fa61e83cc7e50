\name{evaluate}
\alias{evaluate}
\title{Score Predictions Against Labels}
\description{
AUC, average precision, F1, Brier score and more, with bootstrap intervals over patients. Patients whose labels
a fit has seen are scored by refits without them.
}
\usage{
evaluate(data, predictions, seed = 0, ...)
}
\arguments{
\item{data}{A cohort with labels.}
\item{predictions}{A fit, or a data frame of \code{patient}, \code{time} and \code{probability}.}
\item{seed}{The seed of the bootstrap.}
\item{...}{The names of the data's columns, as for \code{\link{samgep}}, and other arguments of Python's
  \code{samgep.evaluate}, such as \code{cutoff}.}
}
\value{A data frame of \code{metric}, \code{estimate}, \code{conf.low} and \code{conf.high}.}
\examples{
\donttest{
if (samgep_available()) evaluate(example_cohort(100, 100), samgep(example_cohort()))
}
}
