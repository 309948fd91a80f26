# Arguments: the rows, and the number of resamples.
# Prints the processor seconds, and then each link that at least half of the resamples have.
suppressPackageStartupMessages(library(bnlearn))
given <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(given[1], colClasses = "factor", na.strings = "", check.names = FALSE)
set.seed(1)
spent <- system.time(
  found <- boot.strength(
    rows, R = as.integer(given[2]), algorithm = "tabu", algorithm.args = list(score = "bde")
  )
)
kept <- found[found$strength >= 0.5, ]
writeLines(c(sprintf("%f", spent[["user.self"]] + spent[["sys.self"]]), paste(kept$from, kept$to)))
