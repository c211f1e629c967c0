# FORMULAS FAMILY TABLE SEED: prints the lowest ESS and the divergences.
# brms writes the program and cmdstanr runs it, which needs no rstan.
given <- commandArgs(trailingOnly = TRUE)
formula <- do.call(brms::bf, lapply(strsplit(given[1], "; ")[[1]], as.formula))
table <- read.csv(given[3])
family <- brms::brmsfamily(given[2])
code <- brms::make_stancode(formula, table, family = family, backend = "cmdstanr")
program <- cmdstanr::cmdstan_model(cmdstanr::write_stan_file(code, dir = tempdir()))
fit <- program$sample(
  unclass(brms::make_standata(formula, table, family = family)),
  seed = as.integer(given[4]), chains = 4, parallel_chains = length(parallel::mcaffinity()),
  refresh = 0, show_messages = FALSE
)
names <- grep("^(b|b_.*|sd_.*|cor_.*|sigma)$", fit$metadata()$stan_variables, value = TRUE)
ess <- posterior::summarise_draws(fit$draws(names), "ess_bulk", "ess_tail")[-1]
cat("\n", min(ess), sum(fit$diagnostic_summary(quiet = TRUE)$num_divergent), "\n")
