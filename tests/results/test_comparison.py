"""Information criteria on a normal model with known errors, where each has a closed form."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat
from scipy import stats

import formulaic_bayes as fb

KNOWN = "y | se(s) ~ x; prior * ~ flat"


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 40)
    return pd.DataFrame(
        {"x": x, "y": 2 * x + rng.normal(size=40), "s": 1.0, "pair": np.arange(40) // 2}
    )


@pytest.fixture(scope="module")
def fit(line):
    return fb.fit(KNOWN, line, seed=1, quiet=True)


def held_out(data, rows):
    """The exact joint log density of some rows, given the others."""
    design = np.column_stack([np.ones(len(data)), data.x])
    rest, new = np.delete(design, rows, axis=0), design[rows]
    cov = np.linalg.inv(rest.T @ rest)
    mean = new @ cov @ rest.T @ np.delete(data.y, rows)
    return stats.multivariate_normal(mean, np.eye(len(rows)) + new @ cov @ new.T).logpdf(
        data.y[rows]
    )


def test_loo_by_row_and_by_unit(fit, line):
    np.testing.assert_allclose(
        fit.loo().pointwise["elpd"], [held_out(line, [i]) for i in range(40)], atol=0.04
    )
    expected = [held_out(line, [2 * i, 2 * i + 1]) for i in range(20)]
    np.testing.assert_allclose(fit.loo(by="pair").pointwise["elpd"], expected, atol=0.06)


def test_waic_and_dic(fit, line):
    density = stats.norm.logpdf(
        line.y, flat(fit, "Intercept")[:, None] + np.outer(flat(fit, "x"), line.x)
    )
    expected = np.log(np.exp(density).mean(axis=0)).sum() - density.var(axis=0, ddof=1).sum()
    assert fit.waic().elpd == pytest.approx(expected)
    best = stats.norm.logpdf(line.y, np.polyval(np.polyfit(line.x, line.y, 1), line.x)).sum()
    assert fit.dic().p == pytest.approx(2, abs=0.15)
    assert fit.dic().deviance == pytest.approx(-2 * best + 4, abs=0.3)


def test_a_high_pareto_k_withholds_the_number_and_refits_mend_it(line):
    lever = line.copy()
    lever.loc[0, ["x", "y"]] = 25, 58
    fit = fb.fit(KNOWN, lever, seed=1, quiet=True)
    with pytest.warns(fb.FitWarning, match="refit=True"):
        assert "elpd" not in str(fit.loo())
    mended = fit.loo(refit=True)
    assert mended.reliable
    assert mended.pointwise["elpd"][0] == pytest.approx(held_out(lever, [0]), abs=0.1)


def test_kfold_with_a_fold_for_each_unit_is_exact(fit, line):
    expected = [held_out(line, [2 * i, 2 * i + 1]) for i in range(20)]
    np.testing.assert_allclose(fit.kfold(20, by="pair").pointwise["elpd"], expected, atol=0.06)


def test_variants_are_compared_and_averaged(line):
    fits = fb.variants(
        "y | se(s) ~ {terms}; prior * ~ flat", line, terms=["1", "x"], seed=1, quiet=True
    )
    table = fb.compare(fits)
    assert (table.index.name, list(table.index)) == ("terms", ["x", "1"])
    assert table.loc["1", "elpd_diff"] == pytest.approx(fits["1"].loo().elpd - fits["x"].loo().elpd)
    without, full = (np.exp(fit.loo().pointwise["elpd"].to_numpy()) for fit in fits.values())
    grid = np.linspace(0, 1, 1001)[:, None]
    best = grid[np.log(grid * full + (1 - grid) * without).sum(axis=1).argmax(), 0]
    assert table.loc["x", "weight"] == pytest.approx(best, abs=0.01)
    new = {"x": [1.0]}
    mixed = fb.average(fits, {"1": 1, "x": 3}).predict(new)
    assert float((mixed == fits["x"].predict(new)).mean()) == 0.75
    assert float((mixed == fits["1"].predict(new)).mean()) == 0.25
    assert list(fb.average(fits).summary().index) == ["Intercept"]


def test_fits_of_different_outcomes_are_not_compared(fit, line):
    with pytest.raises(fb.UsageError, match="different rows"):
        fb.compare([fit, fit.update(". ~ .", line.head(30), quiet=True)])
    with pytest.raises(fb.UsageError, match="same outcomes"):
        fb.compare([fit, fit.update(". ~ .", line.assign(y=-line.y), quiet=True)])


@pytest.mark.parametrize(
    ("formula", "change", "expected"),
    [
        ("y ~ x", ". ~ . + z", "y ~ x + z"),
        ("count ~ poisson() + x - 1", ". ~ . - x + z", "count ~ poisson() + x - 1 - x + z"),
        ("count ~ x + poisson() + z", "count ~ . * a", "count ~ poisson() + (x + z) * a"),
        ("count ~ poisson() + x", ". ~ . + negbinomial()", "count ~ x + negbinomial()"),
        ("amount | se(z) ~ x", ". ~ a", "amount | se(z) ~ a"),
        ("amount ~ x", "log(.) ~ a", "log(amount) ~ a"),
        ("amount ~ x", "y ~ . + z", "y ~ x + z"),
        ("y ~ x; sigma ~ x", "sigma ~ 1", "y ~ x\nsigma ~ 1"),
        ("y ~ x; prior x ~ flat", "prior x = 1; sigma ~ a", "y ~ x\nprior x = 1\nsigma ~ a"),
    ],
)
def test_update(formula, change, expected, table):
    assert fb.Model(formula, table).update(change).formula == expected


def test_sensitivity_and_power_scaling_find_a_conflicting_prior(fit, line):
    tight = "prior x ~ normal(0, 0.3)"
    table = fit.sensitivity({"tight": tight}, "x")
    spread, cross = ((line.x - line.x.mean()) ** 2).sum(), (line.x - line.x.mean()) @ line.y
    assert table.loc[("as fitted", "x"), "mean"] == pytest.approx(cross / spread, abs=0.02)
    assert table.loc[("tight", "x"), "mean"] == pytest.approx(cross / (spread + 1 / 0.09), abs=0.02)
    assert "conflict" in fit.update(tight, quiet=True).power_scale().loc["x", "diagnosis"]
    with pytest.raises(fb.UsageError, match="flat"):
        fit.power_scale()


def test_fits_on_different_scales_are_compared_but_not_averaged(table):
    fits = fb.variants("{y} ~ {x}", table, y=["z", "log(z)"], x=["x"], seed=1, quiet=True)
    assert fb.compare(dict(fits))["weight"].sum() == pytest.approx(1)
    with pytest.raises(fb.UsageError, match="different scales"):
        fb.average(fits)
