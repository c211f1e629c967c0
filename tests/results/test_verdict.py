"""The verdict names what has gone wrong, its remedy works, and it is quiet on sound fits."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import flat
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.results.draws.convergence import bfmi

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")


def fitted(formula, table):
    return fb.fit(formula, table, seed=1, quiet=True)


def remedied(fit):
    """Under the `prior` statement that the first complaint offers."""
    return fit.update(re.findall(r"`(prior .*?)`", fit.verdict.problems[0])[-1], quiet=True)


def test_separation_gives_the_exact_posterior_and_is_named():
    table = pd.DataFrame({"y": np.resize([0, 0, 1], 189), "rare": 0})
    table.loc[[2, 5, 8], "rare"] = 1
    fit = fitted("y ~ bernoulli() + rare", table)
    grid = np.linspace(-10, 300, 30_000)
    density = stats.t(3, 0, 2.5).pdf(grid) * special.expit(special.logit(60 / 186) + grid) ** 3
    median = grid[np.searchsorted(density.cumsum(), density.sum() / 2)]
    assert np.median(flat(fit, "rare")) == pytest.approx(median, abs=0.25)
    assert re.match("The data do not limit the size of rare.*separation", fit.verdict.problems[0])
    assert remedied(fit).verdict.healthy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("whole ~ bernoulli() + x", "x"),
        ("together ~ bernoulli() + x + z", "x, z"),
        ("none_in_a ~ poisson() + arm", r"arm\[b\], arm\[c\]"),
        ("none_in_a ~ poisson() + C(arm, ref=b)", r"size of arm\[a\], which"),
        ("time | cens(arm == 'c') ~ weibull() + arm", r"arm\[c\]"),
    ],
)
def test_other_kinds_of_separation(formula, named):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "z"]).assign(arm=list("abc") * 20)
    table = table.eval("whole = x > 0.2\ntogether = x + z > 0")
    table["none_in_a"] = rng.poisson(2, 60) * (table["arm"] != "a")
    table["time"] = rng.exponential(size=60)
    fit = fitted(formula, table)
    assert re.search(named, fit.verdict.problems[0])
    assert remedied(fit).verdict.healthy


def test_a_conflict_with_a_default_prior_is_named():
    """Effects a hundredth of the noise, measured well, lie far below an inverse Wishart."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(40), 12)
    table = {"g": g, "x": (x := rng.normal(size=480)), "y": 50 * x + rng.normal(size=480)}
    fit = fitted("y ~ x + gr(g, stationary=false)", table)
    assert "conflict with the default prior on g.cov" in fit.verdict.problems[0]
    assert "Take more draws" not in str(fit.verdict)


def test_a_cap_that_binds_is_named_and_one_that_does_not_is_not(table):
    capped = fitted("y ~ x; prior sigma ~ uniform(0, 0.5)", table)
    assert "press sigma against 0.5" in capped.verdict.problems[0]
    assert fitted("y ~ x; prior sigma ~ uniform(0, 500)", table).verdict.healthy
    assert remedied(capped).verdict.healthy


@pytest.mark.slow
def test_a_temperature_above_the_cap_of_beta_pooling_is_named():
    rule = "choice ~ bandit(reward, options=2) + pool(subject{})"
    model = fb.Model(rule.format(""), fb.blank_trials({"all": 20}, trials=200))
    truth = {"alpha.median": 0.4, "tau.median": 3, "*.spread": 0.2}
    table = model.simulate(truth, schedule=fb.drifting_schedule(200, options=2, seed=1), seed=1)
    problems = fitted(rule.format(", dist=beta"), table).verdict.problems
    assert re.search("press tau against its cap of 1.*Leave out `dist=beta`", problems[0])


@pytest.fixture(scope="module")
def sound():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(10), 6)
    fit = fitted("y ~ (1 | g)", {"g": g, "y": rng.normal(size=10)[g] + rng.normal(size=60)})
    assert fit.verdict.healthy
    return fit


def altered(fit, values=None, **statistics):
    sampled = fit.sampled
    values, statistics = {**sampled.values, **(values or {})}, {**sampled.statistics, **statistics}
    return fb.Fit(fit.model, replace(sampled, values=values, statistics=statistics)).verdict


def test_a_unit_stuck_apart_is_named(sound):
    effects = sound.sampled.values["g.effect"].copy()
    effects[0, :, 7] += 2
    (problem,) = altered(sound, {"g.effect": effects}).problems
    assert "disagree about g.effect[7, Intercept]" in problem


def test_trajectories_at_the_greatest_depth_are_counted(sound):
    (problem,) = altered(sound, tree_depth=np.resize([10, 4, 5, 6], (4, 1000))).problems
    assert problem.startswith("25% of the trajectories were cut")


def test_slow_energy_is_named_after_the_quantity_that_it_follows(sound):
    order = np.argsort(sound.draws("sigma").values + np.arange(1000) * 1e-9, axis=1)
    values = {
        name: np.stack([chain[at] for chain, at in zip(each, order, strict=True)])
        for name, each in sound.sampled.values.items()
    }
    verdict = altered(sound, values, energy=values["sigma"].reshape(4, -1))
    assert re.search(r"E-BFMI 0\.0\d\), so the tails of sigma", verdict.problems[-1])


def test_the_energy_fraction_of_an_autoregression_is_its_closed_form():
    from scipy.signal import lfilter

    energy = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2, 50_000)))
    assert bfmi(energy) == pytest.approx(2 * (1 - 0.8), abs=0.02)
