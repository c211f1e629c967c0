"""FORMULA plan|plain TABLE SEED: prints the lowest ESS and the divergences."""

import sys

import formulaic_bayes as fb

formula, planning, table, seed = sys.argv[1:]
options = {"plan": planning == "plan", "seed": int(seed), "quiet": True}
if "{p}" in formula:
    fits = list(fb.variants(formula, table, p=range(4), **options).values())
    print([fit.loo().elpd for fit in fits])
else:
    fits = [fb.fit(formula, table, **options)]
lowest = min(fit.verdict.ess for fit in fits)
print(lowest, sum(fit.verdict.divergences for fit in fits))
