# Makes the files of this folder, which only R can write: Rscript make.R
library(haven)
library(survival)

kinds <- tibble::tibble(
  number = c(1.5, NA, 3), whole = c(1L, NA, 3L), sequence = 1:3, truth = c(TRUE, NA, FALSE),
  text = c("Z\u00fcrich", NA, iconv("Gen\u00e8ve", "UTF-8", "latin1")), digits = as.character(c(7L, NA, 9L)),
  factor = factor(c("b", NA, "a"), c("b", "a", "unused")), ordered = ordered(c(3, 1, 2)),
  date = as.Date(c("2020-02-29", NA, "1950-01-01")),
  time = as.POSIXct(c("2020-06-01 12:30:00", NA, "2020-01-01 00:00:00"), tz = "Europe/Berlin"),
  weeks = as.difftime(c(2, NA, 4), units = "weeks"), long = bit64::as.integer64(c("9007199254740993", NA, "1")),
  sex = labelled(c(1, 2, tagged_na("a")), c(Male = 1, Female = 2, Refused = tagged_na("a"))),
  age = labelled_spss(c(61, 999, -2), c(Unknown = 999), na_values = 999, na_range = c(-Inf, -1)),
  scaled = scale(c(1, 2, 3)), matrix = matrix(1:6, 3), list = list(1, "a", NULL),
  y = Surv(c(5, 6, 7), c(2, 1, 2)), left = Surv(c(5, 6, 7), c(1, 0, 1), type = "left"),
  states = Surv(c(5, 6, 7), factor(c("none", "relapse", "death"), c("none", "relapse", "death")))
)
saveRDS(kinds, "kinds.rds")

train <- data.frame(months = c(3, 4), died = c(1, 0), row.names = c("P1", "P2"))
test <- data.frame(months = 5, died = 1)
sites <- data.frame(site = "north")
analyse <- function(table) stop("This is never called.")
model <- months ~ died
save(train, test, sites, analyse, model, file = "workspace.RData", compress = "xz")
delayedAssign("promise", stop("This is never evaluated."))
save(train, promise, file = "promise.rda", eval.promises = FALSE)
save(analyse, model, file = "no_table.rda", compress = "bzip2")
saveRDS(data.frame(months = 1:2e9), "sequence.rds")

write_xpt(data.frame(months = c(3, tagged_na("A"), 5), died = c(1, 0, tagged_na("Z"))), "special.xpt")
