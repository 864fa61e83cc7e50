\name{samgep_estimate}
\alias{samgep_estimate}
\alias{print.samgep_estimate}
\alias{summary.samgep_estimate}
\alias{coef.samgep_estimate}
\alias{vcov.samgep_estimate}
\alias{confint.samgep_estimate}
\alias{plot.samgep_estimate}
\title{Working with an Estimate}
\description{
The \link{estimates} are data frames with \pkg{broom}'s column names: \code{estimate}, \code{std.error},
\code{conf.low}, \code{conf.high} and, for comparisons, \code{term} and \code{p.value}.
\code{broom::tidy} gives the plain data frame.

A ratio is shown as a ratio. As for \code{coxph}, its \code{std.error}, \code{coef}, \code{vcov} and
\code{confint} are those of its logarithm. For other estimates, \code{vcov} has only the variances.
}
\usage{
\method{print}{samgep_estimate}(x, digits = 3, ...)
\method{summary}{samgep_estimate}(object, ...)
\method{coef}{samgep_estimate}(object, ...)
\method{vcov}{samgep_estimate}(object, ...)
\method{confint}{samgep_estimate}(object, parm, level = attr(object, "level"), ...)
\method{plot}{samgep_estimate}(x, main = attr(x, "description"), ...)
}
\arguments{
\item{x, object}{An estimate.}
\item{digits}{Significant digits.}
\item{parm}{The rows wanted, by name or number.}
\item{level}{Only the estimate's own, which its \code{confidence} argument sets.}
\item{main}{The title.}
\item{...}{Passed to \code{print} or \code{plot}.}
}
\value{
\code{summary} adds what the estimate rests on. \code{plot} draws curves with their intervals, or a forest plot.
}
