"""Correlated residuals, against SciPy's multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat, labels
from scipy import stats

import formulaic_bayes as fb

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
CORRELATION = np.array([[1, 0.7, -0.4], [0.7, 1, 0.1], [-0.4, 0.1, 1]])
RESPONSES = ("a", "b", "log(c)")
FORMULA = """
a ~ x + (1 | i | g)
b ~ x + (1 | i | g)
log(c) ~ 1
b.sigma ~ x
b ~~ a
a + b ~~ log(c)
"""


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 150
    x, g = rng.normal(size=n), np.arange(n) % 10
    a, b, c = rng.multivariate_normal(np.zeros(3), CORRELATION, n).T
    shared = rng.normal(size=10)[g]
    columns = {"a": x + shared + a, "b": shared + b * np.exp(0.4 * x), "c": np.exp(c / 2)}
    return pd.DataFrame(columns).assign(x=x, g=g)


@pytest.fixture(scope="module")
def fit(data):
    return fb.fit(FORMULA, data, seed=1, chains=2, draws=200, warmup=150, cores=1, quiet=True)


def stacked(fit, kind):
    """Draws by rows by responses."""
    answers = [fit.predict(kind=kind, response=name).values for name in RESPONSES]
    return np.stack(answers, axis=-1).reshape(400, -1, 3)


def test_the_responses_log_likelihoods_sum_to_the_joint_density(fit, data):
    total = sum(fit.log_likelihood(response=name).values for name in RESPONSES).reshape(400, -1)
    means, sds = stacked(fit, "mean"), stacked(fit, "sigma")
    y = np.column_stack([data.a, data.b, np.log(data.c)])
    for draw in (0, 399):
        upper = np.zeros((3, 3))
        upper[np.triu_indices(3, 1)] = flat(fit, "residual.cor")[draw]
        expected = [
            stats.multivariate_normal(
                mean, np.outer(sd, sd) * (upper + upper.T + np.eye(3))
            ).logpdf(row)
            for row, mean, sd in zip(y, means[draw], sds[draw], strict=True)
        ]
        np.testing.assert_allclose(total[draw], expected - np.log(data.c), atol=1e-6)
    loo = fit.loo()
    assert loo.elpd + loo.p == pytest.approx(np.log(np.exp(total).mean(axis=0)).sum())


def test_the_correlations_are_recovered_and_predicted_responses_have_them(fit):
    estimates = flat(fit, "residual.cor").mean(axis=0)
    np.testing.assert_allclose(estimates, CORRELATION[np.triu_indices(3, 1)], atol=0.15)
    noise = (stacked(fit, "response") - stacked(fit, "mean")) / stacked(fit, "sigma")
    found = np.cov(noise.reshape(-1, 3).T)
    np.testing.assert_allclose(found[np.triu_indices(3, 1)], estimates, atol=0.02)
    np.testing.assert_allclose(np.diag(found), 1, atol=0.02)


def test_only_linked_responses_are_simulated_together():
    blank = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 5)), columns=list("abcde"))
    model = fb.Model("a ~ 0; b ~ 0; c ~ 0; d ~ 0; e ~ 0; a ~~ c; d ~~ b", blank)
    assert labels(model)[-2:] == ["residual.cor[a, c]", "residual.cor[b, d]"]
    values = {"*.sigma": 2, "residual.cor[a, c]": 0.8, "residual.cor[b, d]": -0.5}
    expected = np.eye(5)
    expected[[0, 2], [2, 0]], expected[[1, 3], [3, 1]] = 0.8, -0.5
    np.testing.assert_allclose(model.simulate(values, seed=1).cov() / 4, expected, atol=0.03)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y | weights(z) ~ 1; x ~ 1; y ~~ x", "weighted, censored or truncated"),
        ("y | cens(won) ~ 1; x ~ 1; x ~~ y", "weighted, censored or truncated"),
        ("y | trunc(lb=-9) ~ 1; x ~ 1; y ~~ x", "weighted, censored or truncated"),
        ("y ~ 1; x ~ 1; z ~ 1; y ~~ x + z", "Add `x ~~ z`"),
        ("y ~ 1; x ~ 1; z ~ 1; y ~~ x; x ~~ z", "Add `y ~~ z`"),
    ],
)
def test_links_that_would_mean_something_else_are_refused(table, formula, words):
    with pytest.raises(fb.FormulaError, match=words):
        fb.Model(formula, table)


def test_one_statement_can_name_every_pair(table):
    model = fb.Model("y ~ 1; x ~ 1; z ~ 1; y + x + z ~~ y + x + z", table)
    assert sum(label.startswith("residual.cor") for label in labels(model)) == 3
