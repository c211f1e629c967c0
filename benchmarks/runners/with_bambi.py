"""FORMULAS FAMILY SAMPLER TABLE SEED: prints the lowest ESS and the divergences."""

import sys

import arviz as az
import bambi
import pandas as pd

formulas, family, sampler, table, seed = sys.argv[1:]
model = bambi.Model(bambi.Formula(*formulas.split("; ")), pd.read_csv(table), family=family)
idata = model.fit(chains=4, inference_method=sampler, random_seed=int(seed), progressbar=False)
posterior = idata["posterior"]
names = [name for name in posterior.data_vars if "|" not in name or name.endswith("_sigma")]
# ArviZ's own tails are those of an 89% interval.
sizes = (
    az.ess(idata, var_names=names),
    az.ess(idata, var_names=names, method="tail", prob=(0.05, 0.95)),
)
lowest = min(float(ess[name].min()) for ess in sizes for name in names)
print(lowest, int(idata["sample_stats"]["diverging"].sum()))
