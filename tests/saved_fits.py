"""The fits under tests/saved, which every later release must open.

To add a kind, give it a function in `KINDS` and run this file. It writes only the missing ones:
a file that is there is never made again.
"""

import json
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import formulaic_bayes as fb

FOLDER = Path(__file__).with_name("saved")


def regression():
    rng = np.random.default_rng(1)
    g, x = np.repeat(np.arange(8), 5), rng.normal(size=40)
    dose = pd.Categorical(rng.choice(["low", "high"], 40), ["low", "mid", "high"], ordered=True)
    table = pd.DataFrame({"g": g, "x": x, "dose": dose, "z": rng.uniform(1, 3, 40)})
    table["y"] = x + rng.normal(size=8)[g] + rng.normal(size=40)
    table.loc[3, "y"] = np.nan
    formula = "y ~ scale(x) * dose + poly(z, 2) + (x | g); prior sigma ~ exponential(1)"
    return fb.Model(formula, table), {}


def hurdle_var():
    formula = "drinks ~ hurdle(probit, lognormal) + treat + mm(sessions, var=1)"
    return fb.Model(formula, fb.rolling_groups(24, 12, 20, seed=1)), {}


def pooled_bandit():
    formula = "choice ~ bandit(reward, trial=trial, options=4) + pool(subject, by=group)"
    model = fb.Model(formula, fb.blank_trials({"case": 3, "control": 3}, trials=15))
    truth = {"alpha.median": 0.4, "tau.median": 0.3, "*.spread": 0.3}
    table = model.simulate(truth, schedule=fb.drifting_schedule(trials=15, seed=1), seed=1)
    return fb.Model(formula, table), {}


def laplace_counts():
    rng = np.random.default_rng(1)
    table = {"x": rng.normal(size=30), "days": rng.uniform(1, 4, 30), "n": rng.poisson(3, 30)}
    formula = "n ~ negbinomial() + bs(x, df=4) + offset(log(days))"
    return fb.Model(formula, table), {"method": "laplace"}


KINDS = [regression, hurdle_var, pooled_bandit, laplace_counts]


def outputs(fit):
    """Numbers that depend on the draws and the model, and on no random generator."""
    found = {f"{name} {column}": value for (name, column), value in _estimates(fit).items()}
    for response in fit.model.bound.responses:
        for kind in ("mean", *response.parameters):
            with suppress(fb.UsageError):  # A choice among several options has no mean.
                means = fit.predict(kind=kind, response=response.name).mean(["chain", "draw"])
                first = enumerate(means.values.ravel()[:5])
                found |= {f"{response.name} {kind} {at}": value for at, value in first}
    by_unit = fit.idata["log_likelihood"].to_dataset().to_dataarray().values
    found["log likelihood"] = by_unit.sum(axis=-1).mean()
    return {name: float(value) for name, value in found.items()}


def _estimates(fit):
    return fit.summary(units=True)[["mean", "sd"]].stack()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind in KINDS:
        path = FOLDER / f"{kind.__name__}.nc"
        if not path.exists():
            model, options = kind()
            fit = model.fit(seed=1, chains=2, draws=20, warmup=150, **options)
            path.with_suffix(".json").write_text(json.dumps(outputs(fit), indent=0) + "\n")
            fit.save(path)
            print(f"wrote {path}")
