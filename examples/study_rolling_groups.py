"""The two simulation studies of Burgette and Paddock (2017), beside their published figures.

Run it again to resume, or with more replications to add to it. The paper does not give the sd of
the log amounts or how the session effects start: here the sd is 1, and they start from zero.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import formulaic_bayes as fb

PRIORS = "prior coef ~ flat; prior *.Intercept ~ flat; prior sigma ~ uniform(0, 10)"
FIXED = "drinks ~ hurdle(probit, lognormal) + treat + x1..x4"
# `levels=` keeps all 50 sessions, attended or not, as the paper does.
SESSIONS = f"{FIXED} + mm(sessions, var=1, stationary=false, levels=timetable); {PRIORS}"
TIMETABLE = {"timetable": pd.DataFrame({"sessions": range(1, 51)})}
TRIAL = partial(fb.rolling_groups, latest_start=43, covariates=4)

IGNORING = {
    ("with sessions", "any.treat", "coverage"): 0.904,
    ("with sessions", "amount.treat", "coverage"): 0.948,
    ("without", "any.treat", "coverage"): 0.740,
    ("without", "amount.treat", "coverage"): 0.780,
    ("with sessions", "any.treat", "bias"): 0.0,
    ("with sessions", "amount.treat", "bias"): 0.0,
    ("without", "any.treat", "bias"): -0.03,
    ("without", "amount.treat", "bias"): 0.02,
}
RESTRICTING = {
    ("VAR(1)", "any.treat, unrestricted", "rmse"): 0.90,
    ("VAR(1)", "any.treat, restricted", "rmse"): 0.84,
    ("VAR(1)", "amount.treat, unrestricted", "rmse"): 0.94,
    ("VAR(1)", "amount.treat, restricted", "rmse"): 0.85,
    ("VAR(1)", "any.treat, unrestricted", "coverage"): 0.762,
    ("VAR(1)", "any.treat, restricted", "coverage"): 0.762,
    ("VAR(1)", "amount.treat, unrestricted", "coverage"): 0.778,
    ("VAR(1)", "amount.treat, restricted", "coverage"): 0.768,
}


def both_ways(fit, trial):
    """One fit gives both analyses, since the restricted one only discards draws."""
    stationary = fit.where("sessions.radius < 1")
    tables = [
        each.summary("*.treat")
        .assign(truth=pd.Series(trial.attrs["parameters"]))
        .add_suffix(name, axis=0)
        for name, each in ((", unrestricted", fit), (", restricted", stationary))
    ]
    return pd.concat([*tables, pd.DataFrame({"mean": {"not stationary": 1 - stationary.share}})])


def show(title, study, paper):
    summary = study.summary()
    rows = {
        (*key, name): (*summary.loc[tuple(key), [name, f"{name}_mcse"]], published)
        for (*key, name), published in paper.items()
    }
    table = pd.DataFrame(rows, index=["ours", "mcse", "paper"]).T
    print(f"\n{title}\n{study}\n\n{table.round(3).to_string()}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("replications", type=int, nargs="?", help="the paper has 250, and then 500")
parser.add_argument("--folder", type=Path, default="results", help="where results are kept")
parser.add_argument("--workers", type=int)
parser.add_argument("--draws", type=int, default=500, help="for each of two chains")
arguments = parser.parse_args()
common = {"tables": TIMETABLE, "chains": 2, "draws": arguments.draws, "workers": arguments.workers}

ignoring = fb.study(
    TRIAL,
    {"with sessions": SESSIONS, "without": f"{FIXED}; {PRIORS}"},
    measure="*.treat",
    replications=arguments.replications or 250,
    seed=1,
    path=arguments.folder / "rolling_groups_ignoring.jsonl",
    **common,
)
show("Ignoring the rolling groups", ignoring, IGNORING)
ignoring.plot().savefig(arguments.folder / "rolling_groups_ignoring.png")

restricting = fb.study(
    partial(TRIAL, persistence=0.9),
    {"VAR(1)": SESSIONS},
    measure=both_ways,
    replications=arguments.replications or 500,
    seed=2,
    path=arguments.folder / "rolling_groups_restricting.jsonl",
    **common,
)
show("Nearly non-stationary session effects", restricting, RESTRICTING)
shares = restricting.table.query("label == 'not stationary'")["mean"]
print(
    f"\nDraws that are not stationary: median {shares.median():.1%}, from {shares.min():.2%} to "
    f"{shares.max():.1%}. The paper has 9.2%, from 0.01% to 95.3%."
)
