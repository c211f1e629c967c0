"""FORMULA plan|plain TABLE SEED: prints the lowest bulk ESS and the divergences."""

import sys

import formulaic_bayes as fb

formula, planning, table, seed = sys.argv[1:]
fit = fb.fit(formula, table, plan=planning == "plan", seed=int(seed), quiet=True)
print(fit.summary()["ess_bulk"].min(), fit.verdict.divergences)
