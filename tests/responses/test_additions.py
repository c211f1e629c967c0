"""`trials`, `weights`, `cens` and `trunc`, from the formula to the answers."""

import jax
import numpy as np
import pandas as pd
import pytest
from family_laws import SCIPY, one_draw, pinned
from helpers import on_density
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.distribution import Response
from formulaic_bayes.responses.recorded import Truncated


@pytest.fixture
def times():
    return pd.DataFrame(
        {
            "y": [1.0, 2, 3, 4, 0, 6],
            "how": ["none", "left", "right", "interval", "interval", "none"],
            "end": [np.nan, np.nan, np.nan, 20, 2, np.nan],
            "w": [1, 2, 0.5, 3, 1, 0],
            "n": [9, 9, 8, 7, 12, 6],
        }
    )


def censored(law, y, lb=-np.inf, ub=np.inf):
    """The likelihood of each row of `times`."""
    density = law.pmf(y) if hasattr(law, "pmf") else law.pdf(y)
    at, floor, ceiling = law.cdf(y), law.cdf(lb), law.cdf(ub) + 0 * y
    ends = np.minimum(law.cdf([0, 0, 0, 20, 2, 0]), ceiling)
    chances = [density, at - floor, ceiling - at, ends - at, ends - at, density]
    return np.diag(chances) / (ceiling - floor)


def gradient_is_finite(model):
    def work(density, data):
        return jax.jit(jax.value_and_grad(density.potential, 1))(
            data, np.full(density.dimension, 0.3)
        )

    return all(np.isfinite(each).all() for each in on_density(model.emitted, work))


def test_all_kinds_of_censoring_combine_with_truncation_and_weights(times):
    model = fb.Model("y | weights(w) + cens(how, end) + trunc(ub=8) ~ gamma()", times)
    fit, law = pinned(model, {"coef": [1.0], "shape": 2}), SCIPY["gamma"](np.e, 2)
    expected = times.w * np.log(censored(law, times.y, ub=8))
    np.testing.assert_allclose(one_draw(fit.log_likelihood()), expected[times.w > 0], rtol=1e-8)
    mean = one_draw(fit.predict(pd.DataFrame(index=[0])))
    np.testing.assert_allclose(mean, law.expect(ub=8, conditional=True))
    assert gradient_is_finite(model)


@pytest.mark.slow
def test_censored_counts_follow_brms_and_combine_with_trials(times):
    model = fb.Model("y | trials(n) + cens(how, end) + trunc(lb=0, ub=7) ~ binomial(probit)", times)
    expected = np.log(censored(stats.binom(times.n, special.ndtr(-0.2)), times.y, -1, 7))
    found = one_draw(pinned(model, {"coef": [-0.2]}).log_likelihood())
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    assert gradient_is_finite(model)


def test_a_transformed_response_is_a_density_only_where_it_is_exact(times):
    times = times.iloc[[0, 1, 2, 5]].assign(w=[2, 3, 1, 0.5])
    values = {"coef": [0.7], "sigma": 0.9}
    scored = [
        one_draw(pinned(fb.Model(formula, times), values).log_likelihood())
        for formula in (
            "log(y) | cens(how) + weights(w) ~ 1",
            "y | cens(how) + weights(w) ~ lognormal()",
        )
    ]
    np.testing.assert_allclose(*scored, atol=1e-7)


@pytest.mark.parametrize(
    ("written", "column", "codes"),
    [
        ("c", ["left", "none", "Right", "r"], [-1, 0, 1, 1]),
        ("c", [-1, 0, 1.0, 0], [-1, 0, 1, 0]),
        ("c", [True, False, True, False], [1, 0, 1, 0]),
        ("1 - c", [1, 0, 0, 1], [0, 1, 1, 0]),
        ('c == "alive"', ["dead", "alive", "dead", "dead"], [0, 1, 0, 0]),
    ],
)
def test_spellings_of_censoring(written, column, codes):
    model = fb.Model(f"y | cens({written}) ~ 1", pd.DataFrame({"y": [1, 2, 4, 8], "c": column}))
    assert model.arguments()["cens.code"].tolist() == codes


def test_simulated_rows_are_exact_and_say_so(times):
    formula = "y | cens(how, end) ~ exponential()"
    simulated = fb.Model(formula, times).simulate({"Intercept": 0}, seed=1)
    assert set(simulated.how) == {"none"}
    assert "6 exact." in str(fb.Model(formula, simulated))


def test_a_normal_truncated_far_from_its_mean():
    model = fb.Model("y | trunc(lb=0, ub=1) ~ 1", pd.DataFrame({"y": np.linspace(0.01, 0.02, 500)}))
    fit, law = (
        pinned(model, {"coef": [-0.39], "sigma": 0.02}),
        stats.truncnorm(19.5, 69.5, -0.39, 0.02),
    )
    assert one_draw(fit.log_likelihood())[0] == pytest.approx(law.logpdf(0.01))
    np.testing.assert_allclose(one_draw(fit.predict()), law.mean(), rtol=1e-6)
    drawn = model.simulate({"Intercept": -0.39, "sigma": 0.02}, seed=1).y
    assert stats.kstest(drawn, law.cdf).pvalue > 1e-3


def test_a_truncated_poisson_includes_both_bounds():
    model = fb.Model("y | trunc(2, 6) ~ poisson()", pd.DataFrame({"y": [2, 3, 4, 5, 6]}))
    fit = pinned(model, {"coef": [np.log(3)]})
    assert np.exp(one_draw(fit.log_likelihood())).sum() == pytest.approx(1)
    np.testing.assert_allclose(one_draw(fit.predict()), 3.386861, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters", "lb", "ub"),
    [
        ("poisson", {"mu": 1e6}, 1e6, np.inf),
        ("poisson", {"mu": 4000}, 0, 4020),
        ("poisson", {"mu": 1e-9}, 1, np.inf),
        ("poisson", {"mu": 1e7}, 2, 6),
        ("negbinomial", {"mu": 3000, "shape": 0.3}, 0, 1e6),
        ("negbinomial", {"mu": 60, "shape": 0.8}, 1, np.inf),
        ("beta_binomial", {"mu": 0.4, "phi": 0.5, "trials": 900}, 1, np.inf),
        ("gamma", {"mu": 1, "shape": 0.05}, -np.inf, 30),
        ("gamma", {"mu": 1e9, "shape": 500}, 1e9, np.inf),
        ("beta", {"mu": 0.3, "phi": 0.4}, 0.01, np.inf),
        ("student", {"mu": 0, "sigma": 1, "nu": 1.5}, 2, np.inf),
        ("lognormal", {"mu": 0, "sigma": 3}, 1, np.inf),
        ("gaussian", {"mu": 0, "sigma": 1e-6}, -1e9, 0),
    ],
)
def test_truncated_means_of_awkward_distributions(name, parameters, lb, ub):
    family, law = FAMILIES[name](), SCIPY[name](**parameters)
    if family.support.discrete:
        y = np.arange(lb, min(ub, 2e6) + 1)
        expected = y @ special.softmax(law.logpmf(y))
    else:
        # Each of these has a partial mean in closed form.
        expected = {
            "gamma": lambda mu, shape: (
                mu * np.diff(stats.gamma.cdf([lb, ub], shape + 1, 0, mu / shape))[0]
            ),
            "beta": lambda mu, phi: mu * stats.beta.sf(lb, mu * phi + 1, (1 - mu) * phi),
            "student": lambda mu, sigma, nu: (nu + lb**2) / (nu - 1) * law.pdf(lb),
            "lognormal": lambda mu, sigma: law.mean() * special.ndtr(sigma),
            "gaussian": lambda mu, sigma: -(sigma**2) * law.pdf(0),
        }[name](**parameters) / (law.cdf(ub) - law.cdf(lb))
    floats = {key: float(value) for key, value in parameters.items()}
    with precision():
        found = float(
            jax.jit(lambda: Truncated(Response(family, **floats), float(lb), float(ub)).mean)()
        )
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("left", ["cbind(y, rest)", "cbind(y, n - y)", "y | resp_trials(n)"])
def test_lme4s_and_brms_binomial_responses_are_one_model(times, left):
    times = times.assign(rest=times.n - times.y)
    model = fb.Model(f'{left} ~ binomial(link="logit")', times)
    fit, chance = pinned(model, {"coef": [0.3]}), special.expit(0.3)
    expected = stats.binom.logpmf(times.y, times.n, chance)
    np.testing.assert_allclose(one_draw(fit.log_likelihood()), expected)
    np.testing.assert_allclose(one_draw(fit.predict(times)), times.n * chance)
    np.testing.assert_allclose(one_draw(fit.predict(times[["w"]], "mu")), chance)
    again = fb.Model(model.formula, model.simulate({"Intercept": 3}, seed=1))
    assert again.arguments()["trials"].tolist() == times.n.tolist()


def test_any_auxiliary_may_have_a_statement(table):
    model = fb.Model("y ~ skew_normal(); delta ~ x; amount ~ student(); nu ~ x", table)
    values = {"y.coef": [1], "y.sigma": 2, "y.delta.coef": [0.5, 1]}
    fit = pinned(
        model, values | {"amount.coef": [1], "amount.sigma": 2, "amount.nu.coef": [1, 0.5]}
    )
    skewed = SCIPY["skew_normal"](1, 2, np.tanh(0.5 + table.x))
    heavy = stats.t(1 + np.exp(1 + 0.5 * table.x), 1, 2)
    for name, law in (("y", skewed), ("amount", heavy)):
        np.testing.assert_allclose(
            one_draw(fit.log_likelihood(response=name)), law.logpdf(table[name])
        )


def test_censored_and_exact_outcomes_cannot_be_compared(times):
    fits = [
        pinned(fb.Model(f"{left} ~ 1", times), {"coef": [1], "sigma": 2})
        for left in ("y", "y | cens(how, end)")
    ]
    with pytest.raises(fb.UsageError, match="do not score the same"):
        fb.compare(fits)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ binomial()", r"y \| trials\(n\)"),
        ("y ~ hurdle(logit, beta_binomial)", "number of trials"),
        ("y | trials(n) ~ poisson()", "binomial, beta_binomial"),
        ("n | trials(y) ~ binomial()", "cannot outnumber"),
        ("y | trials(n + w) ~ binomial()", "whole number"),
        ("I(y / n) | trials(n) ~ binomial()", "not their share"),
        ("cbind(y, n) ~ 1", r"binomial\(\)"),
        ("mvbind(y, n) ~ 1", "y1 ~ x; y2 ~ x"),
        ("Surv(y, w) ~ weibull()", r"cens\(event == 0\)"),
        ("y | rate(n) ~ poisson()", "offset"),
        ("y | cens(w) ~ 1", "how each row is censored"),
        ("y | cens(how) ~ 1", r"cens\(how, upper\)"),
        ("y | cens(how, w) ~ 1", "must end above"),
        ("y | cens(-1) ~ gamma()", "some possible value"),
        ("y | cens(1) + trunc(ub=6) ~ 1", "some possible value"),
        ("I(y > 2) | cens(how) ~ bernoulli()", "does not take"),
        ("y | trunc() ~ 1", "no bound"),
        ("y | trunc(lb=1) ~ 1", "must lie within"),
        ("y | trunc(lb=9, ub=-Inf) ~ 1", "some values"),
        ("y | weights(-w) ~ 1", "cannot be negative"),
        ("y | weights(0 * w) ~ 1", "always zero"),
        ("y ~ beta()", r"zero_inflated\(logit, beta\)"),
        ("y ~ Beta()", r"`beta\(\)`"),
        ("y ~ zero_inflated_beta_binomial()", r"zero_inflated\(logit, beta_binomial\)"),
        ("y ~ skew_normal(); alpha ~ w", "`delta ~"),
        ("y ~ exgaussian(); beta ~ w", "`rate ~"),
    ],
)
def test_mistakes(times, formula, words):
    with pytest.raises(fb.Error, match=words) as raised:
        fb.Model(formula, times)
    assert raised.value.span
    assert raised.value.remedy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "truth"),
    [
        ("student()", {"sigma": 0.5, "nu": 4}),
        ("skew_normal()", {"sigma": 0.7, "delta": 0.9}),
        ("exgaussian()", {"sigma": 0.3, "rate": 1.5}),
        ("weibull()", {"shape": 1.5}),
        ("gamma()", {"shape": 2}),
        ("negbinomial()", {"shape": 3}),
    ],
)
def test_parameters_are_recovered_through_truncation_and_censoring(family, truth):
    rng, truth = np.random.default_rng(1), {"Intercept": 1, "x": 0.4} | truth
    blank = pd.DataFrame({"x": rng.normal(size=400), "y": rng.integers(1, 5, 400)})
    drawn = fb.Model(f"y | trunc(lb=0.2) ~ {family} + x", blank).simulate(truth, seed=1)
    limit = rng.integers(1, 5, 400)
    seen = drawn.assign(y=np.minimum(drawn.y, limit), late=drawn.y > limit)
    formula = f"y | cens(late) + trunc(lb=0.2) ~ {family} + x"
    fit = fb.fit(formula, seen, seed=1, chains=2, cores=1, quiet=True)
    summary = fit.summary(prob=0.998).loc[list(truth)]
    assert pd.Series(truth).between(summary.lower, summary.upper).all()
