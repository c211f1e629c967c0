"""Simulation-based calibration passes a right density, and catches wrong ones."""

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.studies.calibration import LOG_LIKELIHOOD
from formulaic_bayes.studies.generating import with_responses
from formulaic_bayes.studies.uniformity import Uniformity

QUICK = {"chains": 1, "draws": 300, "warmup": 80, "workers": 1, "seed": 3}
DESIGN = pd.DataFrame({"x": np.linspace(-1, 1, 8)})
PRIORS = "prior Intercept ~ normal(0, 1); prior x ~ normal(0, 1); prior sigma ~ gamma(6, 6)"


class Overconfident(Gaussian):
    name = "overconfident"

    def log_density(self, y, mu, sigma):
        return 6 * super().log_density(y, mu, sigma)


class Deaf(Gaussian):
    """All but ignores the data, so its posterior is the prior."""

    name = "deaf"

    def log_density(self, y, mu, sigma):
        return 1e-6 * super().log_density(y, mu, sigma)


def calibrated(family, replications=40, **options):
    blueprint = fb.Blueprint(f"y ~ {family}() + x; {PRIORS}", DESIGN)
    return fb.calibrate(blueprint, replications=replications, **QUICK | options)


def test_a_right_density_passes():
    calibration = calibrated("gaussian")
    assert calibration.passed
    assert list(calibration.ranks) == ["Intercept", "x", "sigma", LOG_LIKELIHOOD]
    assert "40 fits:" in str(calibration)
    assert sum(bar.get_height() for bar in calibration.plot("x").axes[0].containers[0]) == 40


def test_a_short_fit_is_lengthened_and_a_few_replications_prove_nothing():
    calibration = calibrated("gaussian", 3, draws=60)
    assert (calibration.fits["ess"] > 60).all()
    assert not calibration.passed


@pytest.mark.slow
def test_a_density_that_counts_the_data_six_times_is_caught(monkeypatch):
    monkeypatch.setitem(FAMILIES, Overconfident.name, Overconfident)
    calibration = calibrated("overconfident")
    assert not calibration.passed
    assert calibration.summary().loc["x", "p_adjusted"] < 1e-3


def test_a_posterior_that_ignores_the_data_is_caught_by_the_likelihood_alone(monkeypatch):
    monkeypatch.setitem(FAMILIES, Deaf.name, Deaf)
    problems = calibrated("deaf", 25).problems
    assert problems == [f"The ranks of {LOG_LIKELIHOOD} are not uniform."]


def test_swapping_responses_keeps_the_default_priors(table):
    model = fb.Model("y ~ x + (1 | g)", table)
    other = table.assign(y=100 + 50 * table["z"])
    before, after = model.arguments(), with_responses(model, other).arguments()
    assert [name for name in before if not np.array_equal(before[name], after[name])] == [
        "y.observed"
    ]
    np.testing.assert_array_equal(after["y.observed"], other["y"])
    assert not np.array_equal(
        fb.Model(model.formula, other).arguments()["sigma.scale"], before["sigma.scale"]
    )


def test_swapped_choices_give_the_arrays_of_a_model_built_on_them():
    formula = "choice ~ bandit(reward, trial=trial, options=3) + pool(subject, cor=false)"
    model = fb.Model(formula, fb.blank_trials({"all": 3}, trials=8))
    simulated = model.simulate(schedule=fb.drifting_schedule(8, 3, seed=1), seed=5)

    swapped, built = with_responses(model, simulated), fb.Model(formula, simulated)
    assert swapped.code() == built.code()
    for name, value in built.arguments().items():
        np.testing.assert_array_equal(swapped.arguments()[name], value)


def test_the_test_of_uniformity_has_its_level_and_agrees_with_its_band():
    test, rng = Uniformity(100, 99), np.random.default_rng(1)
    samples = rng.integers(0, 100, (4000, 100))
    rejected = np.array([test.p_value(ranks) < 0.05 for ranks in samples])
    assert rejected.mean() == pytest.approx(0.05, abs=0.012)
    lower, upper = test.band(0.05)
    counts = np.array([test.at_or_below(ranks) for ranks in samples])
    np.testing.assert_array_equal(((counts < lower) | (counts > upper)).any(axis=1), rejected)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ x", {}, "fb.Model"),
        (fb.Blueprint("y ~ 0 + x; prior x ~ flat; prior sigma = 1", DESIGN), {}, "flat"),
        (fb.Blueprint("y ~ x", DESIGN), {"level": 5}, "`level` cannot be"),
        (fb.Blueprint("y ~ x", DESIGN), {"plan": False}, "Give it to `fb.Model`"),
        (fb.Blueprint("y | weights(3) ~ x", DESIGN), {}, "simulated only once"),
    ],
)
def test_mistakes_are_raised_before_any_fit(model, options, message):
    with pytest.raises(fb.UsageError, match=message):
        fb.calibrate(model, **options)
