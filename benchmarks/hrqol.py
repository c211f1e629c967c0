"""The mixed-item model with a skewed trait, here and in hand-written Stan.

The table needs the columns of `fb.questionnaire`, with no gaps.
"""

import tempfile

import pandas as pd
from side_by_side import command_line, compile_stan, ours, report, stan

ITEMS = ["mobility", "selfcare", "activities", "pain", "anxiety"]
MODEL = f"""hrqol =~ pcm({", ".join(ITEMS)}) + rasch(healthy) + continuous(vas, slope=1)
hrqol ~ skew_normal(sd=1)
prior *.threshold ~ normal(0, 10); prior *.difficulty ~ normal(0, 10)
prior vas.sigma ~ inv_gamma(10, 10)"""

options = command_line(__doc__)
table = pd.read_csv(options.table)
data = {"N": len(table), "J": 5, "x": table[ITEMS].T + 1, "v": table["healthy"], "w": table["vas"]}

runs = []
with tempfile.TemporaryDirectory() as folder:
    program = compile_stan("hrqol", folder, options.cmdstan)
    for seed in range(1, options.seeds + 1):
        cache = tempfile.mkdtemp(dir=folder)
        runs.append(("hrqol", "empty cache", *ours(MODEL, options.table, seed, cache)))
        runs.append(("hrqol", "Stan", *stan(program, data, ["theta"], seed, options.stan_chains)))
report(runs)
