"""The fast approximation, against closed forms and against NUTS."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes.inference import laplace, normal_approximation


@pytest.fixture(scope="module")
def pairs():
    """Two rows a group, where the joint mode of the effects would be at its most misleading."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(150), 2)
    return pd.DataFrame({"g": g, "y": 0.8 * rng.normal(size=150)[g] + rng.normal(size=300)})


@pytest.fixture(scope="module")
def quick(pairs):
    formula = "y ~ 0 + (1 | g); prior sigma ~ exponential(1); prior g.sd ~ exponential(1)"
    return fb.fit(formula, pairs, method="laplace", seed=1, quiet=True)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_a_regression_has_its_closed_form(table, unit):
    """Under flat priors, coefficients are Student's t, and the precision is a gamma variate."""
    table = table.assign(y=table.y * unit, z=table.z + table.x)
    formula = "y ~ x + z; prior Intercept ~ flat; prior coef ~ flat; prior sigma ~ flat"
    fit = fb.fit(formula, table, method="laplace", seed=1, quiet=True)
    design, df = np.column_stack([np.ones(60), table.x, table.z]), 60 - 3 - 1
    best, (rss,), *_ = np.linalg.lstsq(design, table.y)
    scales = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * rss / df)
    for label, centre, scale in zip(["Intercept", "x", "z"], best, scales, strict=True):
        assert stats.kstest(flat(fit, label), stats.t(df, centre, scale).cdf).statistic < 0.035
    assert stats.kstest(rss / flat(fit, "sigma") ** 2, stats.chi2(df).cdf).statistic < 0.035
    assert fit.verdict.healthy


def agrees_with_quadrature(fit, pairs):
    """A pair's sum and difference are independent normals, with the effect integrated out."""
    first, second = pairs.y.to_numpy().reshape(-1, 2).T[..., None, None]
    sd, sigma = np.meshgrid(np.linspace(0.01, 1.6, 120), np.linspace(0.6, 1.6, 120))
    log_density = stats.norm.logpdf(first + second, 0, np.sqrt(4 * sd**2 + 2 * sigma**2))
    log_density += stats.norm.logpdf(first - second, 0, np.sqrt(2) * sigma)
    log_density = log_density.sum(axis=0) - sd - sigma
    weights = np.exp(log_density - log_density.max())
    for label, grid in {"g.sd": sd, "sigma": sigma}.items():
        mean = np.average(grid, weights=weights)
        spread = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
        assert flat(fit, label).mean() == pytest.approx(mean, abs=0.25 * spread)
        assert flat(fit, label).std() == pytest.approx(spread, rel=0.25)


def test_a_hierarchical_model_does_not_collapse(quick, pairs):
    agrees_with_quadrature(quick, pairs)


def test_neither_needs_a_dense_hessian_nor_a_plan(quick, pairs, monkeypatch):
    monkeypatch.setattr(laplace, "_MOST_DENSE", 2)
    agrees_with_quadrature(quick.update(". ~ .", plan=False, quiet=True), pairs)


def test_an_arrow_shaped_precision_is_found_exactly():
    rng = np.random.default_rng(0)
    precision = np.diag(rng.uniform(20, 50, 9))
    dense = np.array([4, 5])
    precision[dense] += rng.normal(size=(2, 9))
    precision += precision.T
    shape = normal_approximation.Shape.at(precision.dot, np.ones(9), rng.uniform(0.1, 1, 9), dense)
    root = shape(np.eye(9)).T
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(precision), atol=1e-12)
    np.testing.assert_allclose(shape.pull_back(np.arange(9.0)), np.arange(9) @ root)


def test_it_is_labelled_wherever_it_goes(quick, tmp_path):
    quick.save(tmp_path / "fit.nc")
    loaded = fb.load(tmp_path / "fit.nc")
    assert str(loaded) == str(quick)
    assert b"Approximate" in (tmp_path / "fit.nc").read_bytes()
    for shown in (loaded, loaded.verdict, loaded.summary(), loaded.where("sigma > 1")):
        assert "approximate" in repr(shown).lower()
        assert "R-hat" not in repr(shown)
    assert "approximate" in loaded.idata["posterior"].attrs["method"]
    summary = loaded.summary(extra=True)
    assert summary[["r_hat", "ess_bulk", "geweke"]].isna().all(axis=None)
    np.testing.assert_allclose(summary["mcse"], summary["sd"] / np.sqrt(loaded.verdict.ess))
    with pytest.warns(fb.FitWarning):
        assert fb.compare([quick, loaded], "waic")["approximate"].all()


def test_the_seed_decides_the_draws(quick):
    assert quick.update(". ~ .", quiet=True).draws("sigma").equals(quick.draws("sigma"))
    with pytest.raises(fb.UsageError, match="Did you mean `laplace`"):
        quick.model.fit(method="Laplace")


def test_weights_recover_one_heavy_tail():
    """The data say next to nothing, so the posterior is the prior."""
    formula = "y ~ 1; prior Intercept ~ cauchy(0, 1); prior sigma = 1e9"
    fit = fb.fit(formula, {"y": [0.0, 1.0]}, method="laplace", seed=1, quiet=True)
    assert stats.kstest(flat(fit, "Intercept"), "cauchy").statistic < 0.025


def test_a_posterior_far_from_normal_fails_the_check(table):
    formula = "y ~ C(g) * b; prior coef ~ cauchy(0, 1); prior sigma = 1e9"
    with pytest.warns(fb.FitWarning, match="Do not trust this approximate fit: Pareto k"):
        fit = fb.fit(formula, table, method="laplace", seed=1)
    assert fit.verdict.pareto_k > 0.7
    assert len(np.unique(flat(fit, "Intercept"))) == 4000


@pytest.mark.parametrize(
    "formula",
    [
        "spend ~ hurdle(probit, lognormal) + x",
        pytest.param("count ~ poisson() + x + (1 | g)", marks=pytest.mark.slow),
    ],
)
def test_it_agrees_with_nuts(table, formula):
    table = pd.concat([table] * 4, ignore_index=True)
    table["count"] += table.g % 3 * 2
    exact, fast = (
        fb.fit(formula, table, method=x, seed=1, quiet=True) for x in ("nuts", "laplace")
    )
    for ask in (fb.Fit.summary, fb.Fit.predict_summary, lambda fit: fit.effect("x")):
        ours, theirs = ask(fast), ask(exact)
        assert (abs(ours["mean"] - theirs["mean"]) < 0.15 * theirs["sd"]).all()
        np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.15)
    assert fast.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.5)
