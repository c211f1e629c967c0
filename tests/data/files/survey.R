# Writes the R files that test_reading.py reads.
survey <- tibble::tibble(
  pain = ordered(c("mild", NA, "severe"), c("mild", "moderate", "severe")),
  arm = factor(c("b", "a", "b"), c("b", "a")),
  n = c(1L, NA, 3L),
  ok = c(TRUE, NA, FALSE),
  who = c("Zoë", NA, "x"),
  day = as.Date(c("2024-01-31", NA, "2024-02-01")),
  at = as.POSIXct("2024-01-31 09:00", tz = "Europe/Paris"),
  z = scale(1:3),
  sessions = list(1:3, 4L, integer(0)),
  dose = haven::labelled_spss(c(1, 4, 3), c(low = 1, medium = 2, high = 3, refused = 4), na_values = 4)
)
weights <- c(0.5, 2)
saveRDS(survey, "survey.rds")
save(survey, weights, file = "survey.RData", version = 2)
