"""The case-control bandit model, built in, typed by a user, and in hand-written Stan.

The table needs `subject`, `group` (two of them), `trial`, `choice` (from 1) and `reward`, with the
same number of trials for everyone.
"""

import tempfile

import pandas as pd
from side_by_side import command_line, compile_stan, ours, report, stan

MODEL = """(reward, trial=trial) + pool(subject, by=group, dist=beta)
prior *.mean ~ uniform(0, 1); prior *.spread ~ gamma(2, 0.1)"""
TYPED = """rule mine(reward) {
  param alpha in (0, 1);  param tau > 0
  state V[option] = 0
  choose softmax(V / tau)
  V[choice] += alpha * (reward - V[choice])
}
"""

options = command_line(__doc__)
trials = pd.read_csv(options.table)
by_subject = trials.pivot(index="subject", columns="trial")
data = {
    "N": len(by_subject),
    "T": trials["trial"].nunique(),
    "K": trials["choice"].max(),
    "g": trials.groupby("subject")["group"].first().factorize()[0] + 1,
    "c": by_subject["choice"].astype(int),
    "r": by_subject["reward"].astype(float),
}
formulas = {"built in": f"choice ~ bandit{MODEL}", "typed": f"{TYPED}choice ~ mine{MODEL}"}

runs = []
with tempfile.TemporaryDirectory() as folder:
    program = compile_stan("bandit", folder, options.cmdstan)
    for seed in range(1, options.seeds + 1):
        for name, formula in formulas.items():
            cache = tempfile.mkdtemp(dir=folder)
            runs.append((name, "empty cache", *ours(formula, options.table, seed, cache)))
        measured = stan(program, data, ["alpha", "tau"], seed, options.stan_chains)
        runs.append(("bandit", "Stan", *measured))
report(runs)
