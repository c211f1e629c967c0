"""The fits under tests/storage, a folder for each format, which every later release must open.

To add a kind, give it a function in `KINDS` and run this file. It writes only those that the
present format lacks: a file that is there is never made again.
"""

import json
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import formulaic_bayes as fb
from formulaic_bayes.storage.netcdf import VERSION

FOLDER = Path(__file__).parents[1] / "storage" / f"format{VERSION}"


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


def skewed_trait():
    formula = """t =~ graded(mobility, pain) + twopl(healthy) + continuous(vas, ub=3)
    t ~ skew_normal() + age"""
    table = fb.questionnaire(40, seed=1)
    return fb.Model(formula, table.assign(vas=table["vas"].clip(upper=3))), {}


def two_traits():
    formula = "body =~ pcm(mobility, activities); mind =~ gpcm(pain, anxiety); vas ~ body + age"
    return fb.Model(formula, fb.questionnaire(30, seed=2)), {}


def _everyday():
    rng = np.random.default_rng(2)
    x, dose = rng.uniform(size=40), rng.integers(0, 4, 40)
    y, z = np.sin(3 * x) + 0.3 * dose + rng.normal(0, 0.5, (2, 40))
    table = {"x": x, "dose": dose, "y": y, "z": z, "rating": np.digitize(y, [0.8, 1.6])}
    return pd.DataFrame(table).assign(time=np.exp(z), lost=rng.integers(0, 2, 40), w=1 + dose % 2)


def smooths_and_residuals():
    formula = (
        "y ~ s(x, k=6) + mo(dose); z ~ gp(x, k=10) + dose + w; y ~~ z; prior z.coef ~ horseshoe"
    )
    return fb.Model(formula, _everyday()), {}


def ordinal_and_censored():
    formula = "rating ~ cumulative(probit) + x; time | cens(lost) + weights(w) ~ weibull() + x"
    return fb.Model(formula, _everyday()), {}


def weighted_transforms():
    table = _everyday().assign(w=np.resize([1, 4, 0, 2, 9], 40))
    formula = "y | weights(w) ~ scale(z) + poly(dose, 2) + bs(time, df=4) + s(x, k=5)"
    return fb.Model(formula, table), {}


def responses_with_gaps():
    table = _everyday()
    table.loc[[1, 5, 9], "y"] = table.loc[[5, 20], "z"] = table.loc[30, "dose"] = np.nan
    return fb.Model("y ~ scale(x); z ~ x + dose; y ~~ z; lost ~ bernoulli() + x", table), {}


def items_with_dif():
    table = fb.questionnaire(60, seed=3).assign(sex=["f", "m"] * 30)
    formula = "t =~ graded(mobility, activities) + graded(pain, anxiety, dif=sex)"
    return fb.Model(formula, table), {}


def default_smooths():
    x = np.arange(120.0)
    noise = np.random.default_rng(3).normal(0, 0.3, (2, 120))
    table = {"x": x, "y": np.sin(x * 0.7) + noise[0], "z": np.sin(x * 0.9) + noise[1]}
    return fb.Model("y ~ s(x); z ~ gp(x)", table), {}


def units_beneath_priors():
    """A horseshoe and thresholds build their priors from what the response's values suggest."""
    formula = """y | se(time) ~ x + dose; prior y.coef ~ horseshoe
    rating | weights(w) ~ cumulative() + x + offset(z)
    dose ~ poisson(sqrt) + z + (1 | gr(w, stationary=false))"""
    return fb.Model(formula, _everyday()), {}


KINDS = [
    regression,
    hurdle_var,
    pooled_bandit,
    laplace_counts,
    skewed_trait,
    two_traits,
    smooths_and_residuals,
    ordinal_and_censored,
    weighted_transforms,
    responses_with_gaps,
    items_with_dif,
    default_smooths,
    units_beneath_priors,
]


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
