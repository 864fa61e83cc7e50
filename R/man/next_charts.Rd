\name{next_charts}
\alias{next_charts}
\alias{write_review_sheet}
\alias{apply_review}
\title{Rounds of Chart Review}
\description{
\code{next_charts} draws the charts to read and records each one's probability. \code{write_review_sheet}
writes the last round for the reviewers to fill in, and \code{apply_review} adds their answers to the cohort.
}
\usage{
next_charts(data, charts = 50, strategy = c("random", "informed"), model = NULL,
            review_log = NULL, seed = 0, ...)

write_review_sheet(data, review_log, path, ...)

apply_review(data, sheet, ...)
}
\arguments{
\item{data}{The cohort, with the labels gathered so far.}
\item{charts}{How many to draw.}
\item{strategy}{An \code{"informed"} round favours the charts that would tell the most.}
\item{model}{For an informed round: a fit, which needs no labels if it has a \code{surrogate}, or a data frame
  of \code{patient}, \code{time} and \code{probability}.}
\item{review_log}{The log so far, as \code{next_charts} returned it.}
\item{seed}{The same seed gives the same draw.}
\item{path}{A file ending in \file{.xlsx} or \file{.csv}. A sheet with answers is never replaced.}
\item{sheet}{The filled sheet, as a file or a data frame.}
\item{...}{The names of the data's columns, as for \code{\link{samgep}}, and other arguments of the Python
  function of the same name.}
}
\value{
\code{next_charts} gives the log with one more round: \code{patient}, \code{round}, \code{probability}, and
what it was drawn from. \code{apply_review} gives the labelled cohort, which carries the sheet's log.
}
\examples{
\donttest{
if (samgep_available()) head(next_charts(example_cohort(reviewed = 0), 20))
}
}
