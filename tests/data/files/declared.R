# Writes the files that test_files.py and test_value_labels.py read.
declared <- data.frame(
  score = haven::labelled_spss(c(1, -99, 3), na_values = -99),
  ranged = haven::labelled_spss(c(1, 98, 3), na_range = c(90, Inf)),
  word = haven::labelled_spss(c("a", "x", "b"), na_values = "x")
)
saveRDS(declared, "declared.rds")
visits <- data.frame(y = c(0.5, NA, 2), who = c("Zoë", "b", "c"), day = as.Date("2024-01-31") + 0:2)
haven::write_sas(visits, "visits.sas7bdat")
