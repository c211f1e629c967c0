"""The regularised horseshoe."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_planning_keeps_the_posterior
from numpyro.infer.util import log_density
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing

SLOW = pytest.mark.slow


def sparse(rows, columns, effects):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1)) + 3
    data = pd.DataFrame(x, columns=[f"x{at + 1}" for at in range(columns)])
    return data.assign(y=x[:, : len(effects)] @ effects + rng.normal(size=rows))


def test_the_density_is_piironen_and_vehtaris(table):
    prior = "horseshoe(3, par_ratio=0.2, df_global=2, scale_slab=1.5, df_slab=5)"
    formula = f"y ~ x + z; prior coef ~ {prior}; prior Intercept ~ flat; prior sigma = 1"
    emitted, x = fb.Model(formula, table).forward, table[["x", "z"]].to_numpy()
    differences = []
    for drawn in np.random.default_rng(0).uniform(0.1, 2, (4, 7)):
        coef, overall, local, slab = drawn[:3], drawn[3], drawn[4:6], drawn[6]
        scales = overall * np.sqrt(slab * local**2 / (slab + (overall * local) ** 2))
        expected = (
            stats.norm(coef[0] + x @ coef[1:]).logpdf(table.y).sum()
            + stats.norm(0, scales * table.y.std(ddof=0) / x.std(axis=0)).logpdf(coef[1:]).sum()
            + stats.t(2, 0, 0.2 / np.sqrt(len(x))).logpdf(overall)
            + stats.t(3).logpdf(local).sum()
            + stats.invgamma(2.5, scale=2.5 * 1.5**2).logpdf(slab)
        )
        values = {"global": overall, "local": local, "slab_variance": slab}
        values = {f"horseshoe.{name}": each for name, each in values.items()} | {"coef": coef}
        with tracing():
            found = log_density(emitted.load(), (emitted.data,), {}, values)[0]
        differences.append(float(found) - expected)
    np.testing.assert_allclose(differences, differences[0], atol=1e-8)


def test_whitening_many_coefficients_one_by_one_leaves_the_posterior_unchanged():
    formula = "y ~ x1..x70; prior coef ~ horseshoe"
    data = sparse(30, 70, [1])
    assert_planning_keeps_the_posterior(formula, data)


@pytest.mark.parametrize(
    "formula",
    [
        "count ~ cumulative() + x + z",
        pytest.param("count ~ adjacent() + s(x, k=4) + (1 | g); threshold ~ z", marks=SLOW),
        pytest.param("a ~ categorical() + x + gp(z, k=10)", marks=SLOW),
    ],
)
def test_whitening_leaves_the_posterior_of_categories_unchanged(formula, table):
    """Thresholds are measured from the slopes' mean, so they depend on the weights."""
    formula += "; prior coef ~ horseshoe"
    assert_planning_keeps_the_posterior(formula, table)


@pytest.mark.slow
def test_an_ordinal_responses_thresholds_are_recovered_beside_shrunken_and_smooth_terms():
    rng, data = np.random.default_rng(1), sparse(400, 8, [1.5, -1])
    z, dose = rng.uniform(-3, 3, 400), rng.integers(4, size=400)
    mu = 1.5 * data.x1 - data.x2 + 0.6 * dose + np.cos(z) - np.cos(z).mean()
    data = data.assign(z=z, dose=dose, y=np.digitize(mu + rng.logistic(size=400), [1, 2.5, 4]))
    formula = "y ~ cumulative() + x1..x8 + s(z, k=8) + mo(dose); prior x* ~ horseshoe"
    fit = fb.fit(formula, data, seed=1, chains=2, cores=1, quiet=True)
    summary = fit.summary(["threshold", "x1", "x2", "x3", "mo(dose)"], prob=0.998)
    truth = pd.Series([1, 2.5, 4, 1.5, -1, 0, 0.6], summary.index)
    assert truth.between(summary.lower, summary.upper).all()
    assert fit.verdict.healthy


@pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
def test_a_few_effects_are_found_among_more_columns_than_rows():
    data = sparse(60, 80, [3, -2])
    model = fb.Model("y ~ x1..x80; prior coef ~ horseshoe()", data)
    fit = model.fit(seed=1, chains=2, draws=200, warmup=200, cores=1, quiet=True)
    coef = fit.summary(["Intercept", "x*"])["mean"].to_numpy()
    np.testing.assert_allclose(coef[1:], np.pad([3, -2], (0, 78)), atol=0.45)
    by_hand = coef[0] + data.drop(columns="y").to_numpy() @ coef[1:]
    np.testing.assert_allclose(fit.predict().mean(["chain", "draw"]), by_hand, atol=1e-8)
    truth = model.simulate({"Intercept": 2, "x1": 1, "horseshoe.global": 1e-9}, seed=0)
    values = truth.attrs["parameters"]
    assert (values["Intercept"], values["x1"]) == (2, 1)
    assert 0 < abs(values["x2"]) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "effects"), [(20, [0]), (20, [30, -2, 0.3]), (150, [3, -2])])
def test_default_settings_are_healthy(columns, effects):
    formula = f"y ~ x1..x{columns}; prior coef ~ horseshoe"
    assert fb.fit(formula, sparse(100, columns, effects), seed=1, quiet=True).verdict.healthy


@pytest.mark.parametrize(
    ("arguments", "overall", "slab"),
    [
        ("", (1, 0, 1), (2, 8)),
        ("3, 0.2, 5, 1.5, 6", (5, 0, 0.2), (3, 6.75)),
        ("scale_global=0.3", (1, 0, 0.3), (2, 8)),
        ("1, 7, 1, 2, 4, 0.1", (1, 0, 0.01581139), (2, 8)),
    ],
)
def test_arguments_mean_what_they_do_in_brms(arguments, overall, slab):
    """In `standata`, brms 2.23 turns a `par_ratio` of 0.1 on 40 rows into a scale of 0.01581139."""
    graph = fb.Model(f"y ~ x1..x3; prior coef ~ horseshoe({arguments})", sparse(40, 3, [1])).graph
    assert graph["horseshoe.global"].priors[0].arguments == pytest.approx(overall)
    assert graph["horseshoe.slab_variance"].priors[0].arguments == pytest.approx(slab)


def test_a_frequency_table_has_the_horseshoe_of_its_expanded_rows():
    data = sparse(12, 3, [1]).assign(w=np.arange(12) % 4)
    right = "x1..x3; prior coef ~ horseshoe(par_ratio=0.1)"
    brief = fb.Model(f"y | weights(w) ~ {right}", data)
    whole = fb.Model(f"y ~ {right}", data.loc[data.index.repeat(data.w)])
    np.testing.assert_allclose(brief.forward.data["coef.units"], whole.forward.data["coef.units"])
    assert brief.graph["horseshoe.global"].priors == whole.graph["horseshoe.global"].priors
