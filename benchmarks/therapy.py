"""The rolling-groups model, here and in hand-written Stan.

The table needs `drinks`, `treat` and `sessions`; its other columns, but for `client`, are
covariates.
"""

import tempfile

import numpy as np
import pandas as pd
from side_by_side import command_line, compile_stan, ours, report, stan

PAPER = "; prior coef ~ flat; prior *.Intercept ~ flat; prior sigma ~ uniform(0, 10)"

options = command_line(__doc__)
trial = pd.read_csv(options.table)
covariates = list(trial.columns.drop(["drinks", "sessions", "client"], errors="ignore"))
attended = trial["sessions"].str.get_dummies(";").rename(columns=int)
attended = attended.reindex(columns=range(1, attended.columns.max() + 1), fill_value=0)
data = {
    "N": len(trial),
    "S": attended.shape[1],
    "K": len(covariates) + 1,
    "X": np.column_stack([np.ones(len(trial)), trial[covariates]]),
    "M": attended.div(attended.sum(axis=1).clip(lower=1), axis=0),
    "y": trial["drinks"],
}
start = f"drinks ~ hurdle(probit, lognormal) + {' + '.join(covariates)} + mm(sessions"
formulas = {
    "paper's VAR(1)": f"{start}, var=1, stationary=false){PAPER}",
    "paper's VAR(2)": f"{start}, var=2, stationary=false){PAPER}",
    "default VAR(2)": f"{start}, var=2)",
}

runs = []
with tempfile.TemporaryDirectory() as folder:
    program = compile_stan("therapy", folder, options.cmdstan)
    for seed in range(1, options.seeds + 1):
        for order in (1, 2):
            measured = stan(program, data | {"P": order}, ["phi"], seed, options.stan_chains)
            runs.append((f"paper's VAR({order})", "Stan", *measured))
        for name, formula in formulas.items():
            cache = tempfile.mkdtemp(dir=folder)
            runs.append((name, "empty cache", *ours(formula, options.table, seed, cache)))
        runs.append((name, "cached", *ours(formula, options.table, seed, cache)))
report(runs)
