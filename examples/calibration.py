"""Simulation-based calibration of five kinds of model, each with the planner on.

Run it again to resume, or with more replications to add to it. The priors are tighter than the
defaults, whose heavy tails draw tables that no one would see, such as one in which nobody drinks.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import formulaic_bayes as fb


def hurdle():
    formula = """
    drinks ~ hurdle(probit, lognormal) + treat + mm(sessions, var=1)
    prior coef ~ normal(0, 0.5); prior *.Intercept ~ normal(0, 0.5); prior sigma ~ gamma(8, 8)
    prior sessions.sd ~ gamma(4, 8)
    """
    return fb.Model(formula, fb.rolling_groups(80, 40, 20, seed=1))


def bandit():
    formula = """
    choice ~ bandit(reward, trial=trial, options=4) + pool(subject, by=group, dist=beta)
    prior *.mean ~ beta(4, 6); prior *.spread ~ gamma(6, 0.4)
    """
    return fb.Model(formula, fb.blank_trials({"case": 10, "control": 10}, trials=50))


def pool():
    formula = """
    choice ~ perseveration(reward, trial=trial, options=4) + pool(subject)
    prior alpha.median ~ beta(4, 6); prior tau.median ~ lognormal(-1.2, 0.4)
    prior stickiness.median ~ normal(0, 0.5); prior *.spread ~ normal(0, 0.8)
    """
    return fb.Model(formula, fb.blank_trials({"all": 15}, trials=50))


def trait():
    formula = """
    health =~ pcm(mobility, pain, anxiety) + rasch(healthy) + continuous(vas, slope=1)
    health ~ skew_normal(sd=1)
    prior *.threshold ~ normal(0, 1); prior *.difficulty ~ normal(0, 1)
    prior vas.sigma ~ inv_gamma(10, 10); prior health.delta ~ uniform(-1, 1)
    """
    # These answers only say what each item's categories are.
    generator = np.random.default_rng(1)
    level = generator.normal(size=(200, 1)) + generator.normal(size=(200, 5))
    answers = pd.DataFrame(
        np.digitize(level[:, :3], [-0.7, 0.7]), columns=["mobility", "pain", "anxiety"]
    )
    return fb.Model(formula, answers.assign(healthy=(level[:, 3] > 0) * 1, vas=level[:, 4]))


def slopes():
    formula = """
    y ~ bernoulli() + x + (1 + x | site)
    prior coef ~ normal(0, 1); prior Intercept ~ normal(0, 1); prior site.sd ~ normal(0, 1)
    """
    design = pd.DataFrame(
        {"site": np.repeat(range(15), 20), "x": np.tile(np.linspace(-1.5, 1.5, 20), 15)}
    )
    return fb.Blueprint(formula, design)


MODELS = {build.__name__: build for build in (hurdle, bandit, pool, slopes, trait)}
SCHEDULES = dict.fromkeys(["bandit", "pool"], fb.drifting_schedule(trials=50, options=4, seed=1))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("replications", type=int, nargs="?", default=200)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
parser.add_argument("--folder", type=Path, default="results", help="where results are kept")
parser.add_argument("--workers", type=int)
arguments = parser.parse_args()

for name in arguments.models:
    calibration = fb.calibrate(
        MODELS[name](),
        schedule=SCHEDULES.get(name),
        replications=arguments.replications,
        chains=2,
        seed=1,
        path=arguments.folder / f"calibration_{name}.jsonl",
        workers=arguments.workers,
    )
    error = np.sqrt(0.9 * 0.1 / len(calibration.ranks.dropna()))
    print(f"\n{name}\n{calibration}\n`within_90` has a Monte Carlo standard error of {error:.3f}.")
    calibration.plot().savefig(arguments.folder / f"calibration_{name}.png")
