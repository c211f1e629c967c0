"""Every registered family, alone and in every wrapper that accepts it, meets these tests."""

from itertools import pairwise

import jax
import numpy as np
import pytest
from family_laws import (
    INVERSE,
    PLAIN,
    SCIPY,
    WRAPPED,
    Reference,
    each,
    outcomes,
    response,
    settings,
)
from scipy import integrate, stats

from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.distribution import Response
from formulaic_bayes.families.links import LINKS, Linked
from formulaic_bayes.families.tails import beta_tails, gamma_tails
from formulaic_bayes.responses.recorded import Truncated

ALONE = [kind() for kind in PLAIN]
USUAL = ("hurdle_lognormal", "hurdle_negbinomial", "zero_inflated_beta", "zero_inflated_binomial")
COMMON = ALONE + [one for one in WRAPPED if str(one) in USUAL]
RARE = [one for one in WRAPPED if one not in COMMON]
# Truncation is written once, so one family of each sort stands for the rest in a quick run.
SORTS = [one for one in COMMON if str(one) in ("weibull", "negbinomial", "hurdle_lognormal")]


def with_tails(families):
    return [one for one in families if one.takes("cens")]


def run(function, *arguments):
    """Without optimising, which would take longer than these sums do."""
    options = {"xla_backend_optimization_level": 0}
    return jax.tree.map(np.asarray, jax.jit(function, compiler_options=options)(*arguments))


@pytest.fixture(autouse=True)
def double_precision():
    with precision():
        yield


@each([kind(link) for kind in PLAIN for link in kind.offered_links()] + WRAPPED)
def test_density_and_mean_agree_with_scipy(family):
    eta, y = np.array([[0.2], [0.9], [1.7]]), outcomes(family)
    density, mean = run(lambda: (response(family, eta).log_prob(y), response(family, eta).mean))
    np.testing.assert_allclose(density, np.log(Reference(family, eta).density(y)), rtol=1e-9)
    np.testing.assert_allclose(mean, Reference(family, eta).mean(), rtol=1e-9)


@each(with_tails(COMMON), with_tails(RARE))
def test_tails_agree_with_scipy_within_the_support_and_beyond(family):
    eta = np.array([[-1.0], [0.2], [1.7]])
    y = np.array([-np.inf, -1.5, 0, 0.05, 0.4, 0.9, 1, 2.5, 7, 9, 12, np.inf])
    below, above = run(lambda: response(family, eta).tails(y))
    expected = Reference(family, eta).cdf(y)
    np.testing.assert_allclose(np.exp(below), expected, rtol=1e-8, atol=1e-14)
    np.testing.assert_allclose(np.exp(above), 1 - expected, rtol=1e-8, atol=1e-14)


@each(COMMON, RARE)
def test_density_tails_and_their_gradients_are_finite_far_out(family):
    y = outcomes(family)
    eta = np.array([-60.0, -30, 30])[:, None] + 0 * y
    auxiliaries = {name: settings(family)[name] for name in family.auxiliary_names}

    def total(eta, auxiliaries):
        law = response(family, eta, **auxiliaries)
        return sum(
            x.sum() for x in (law.log_prob(y), *(law.tails(y) if with_tails([family]) else ()))
        )

    assert all(
        np.isfinite(x).all()
        for x in jax.tree.leaves(run(jax.value_and_grad(total, (0, 1)), eta, auxiliaries))
    )


@each([], with_tails(COMMON))
def test_tails_have_the_right_first_and_second_derivatives(family):
    y, names = outcomes(family), family.auxiliary_names

    def total(point):
        below, above = response(family, point[0], **dict(zip(names, point[1:], strict=True))).tails(
            y
        )
        return (below + 2 * above).sum()

    point = np.array([0.4, *(settings(family)[name] for name in names)])
    steps = 1e-5 * np.eye(len(point))
    both = jax.jit(jax.value_and_grad(total))
    pairs = [(both(point + step), both(point - step)) for step in steps]
    for order, exact in enumerate([both(point)[1], run(jax.hessian(total), point)]):
        differences = [(up[order] - down[order]) / 2e-5 for up, down in pairs]
        np.testing.assert_allclose(exact, differences, rtol=1e-5, atol=1e-6)


@each(COMMON, RARE)
def test_draws_have_the_stated_mean_and_distribution(family):
    count, eta = 10_000, np.array(-0.3)
    draws = run(lambda key: response(family, eta).sample(key, (count,)), jax.random.key(0))
    reference = Reference(family, eta)
    assert family.support.holds(draws).all()
    assert abs(draws.mean() - reference.mean()) < 4 * draws.std() / count**0.5
    for value in outcomes(family):
        chance = np.clip(reference.cdf(value), 0, 1)
        assert stats.binomtest(int((draws <= value).sum()), count, chance).pvalue > 1e-4


@each(SORTS, with_tails(one for one in COMMON + RARE if one not in SORTS))
def test_truncation_agrees_with_scipy_in_density_mean_and_draws(family):
    count, eta = 1000, 0.4
    lb, ub = np.array([[0.3, 0.8], [0, 0.6], [0.7, np.inf], [-np.inf, 0.5]]).T
    y = np.array([0.5, 0.5, 0.75, 0.25])
    if family.support.discrete:
        lb, ub, y = 5 * lb, 5 * ub, np.ceil(4 * y) + np.array([0, 0, 1, 0])

    def work(key):
        law = Truncated(response(family, np.full(4, eta)), lb, ub)
        return law.log_prob(y), law.mean, law.sample(key, (count,))

    density, mean, draws = run(work, jax.random.key(0))
    reference = Reference(family, eta)
    np.testing.assert_allclose(np.exp(density), reference.density(y) / reference.mass(lb, ub))
    np.testing.assert_allclose(mean, list(map(reference.mean_within, lb, ub)), rtol=1e-6)
    assert (family.support.holds(draws) & (lb <= draws) & (draws <= ub)).all()
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * draws.std(axis=0) / count**0.5).all()


def log_integral(log_density, start, away):
    """Beyond `start`, with breaks at every scale so that no feature is missed."""
    height, breaks = log_density(start), np.append(0, np.logspace(-9, 5, 29))
    with np.errstate(over="ignore"):
        pieces = [
            integrate.fixed_quad(
                lambda u: np.exp(log_density(start + away * u) - height), a, b, n=40
            )[0]
            for a, b in pairwise(breaks)
        ]
    return height + np.log(sum(pieces))


def test_incomplete_gamma_and_beta_match_scipy_at_any_shape():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-2, 5, (2, 2000))
    share = stats.norm.cdf(rng.uniform(-6, 6, 2000))
    x, p = (
        stats.gamma.ppf(share, a).clip(1e-200),
        stats.beta.ppf(share, a, b).clip(1e-200, 1 - 1e-9),
    )
    found = run(lambda: (gamma_tails(a, np.log(x)), beta_tails(a, b, np.log(p) - np.log1p(-p))))
    for (below, above), law, at in zip(
        found, (stats.gamma(a), stats.beta(a, b)), (x, p), strict=True
    ):
        np.testing.assert_allclose(below, law.logcdf(at), atol=2e-6)
        np.testing.assert_allclose(above, law.logsf(at), atol=2e-6)


@pytest.mark.parametrize(
    ("name", "parameters", "y", "away"),
    [
        ("gaussian", {"mu": 0, "sigma": 1}, 60, 1),
        ("skew_normal", {"mu": 0, "sigma": 1, "delta": 0.99}, -12, -1),
        ("skew_normal", {"mu": 0, "sigma": 1, "delta": 0.99}, 70, 1),
        ("exgaussian", {"mu": 0, "sigma": 1, "rate": 2}, -45, -1),
        ("exgaussian", {"mu": 0, "sigma": 1, "rate": 2}, 900, 1),
        ("student", {"mu": 0, "sigma": 1, "nu": 400}, 200, 1),
        ("gamma", {"mu": 1, "shape": 3}, 900, 1),
        ("gamma", {"mu": 1, "shape": 3000}, 0.2, -1),
        ("weibull", {"mu": 1, "shape": 3}, 20, 1),
        ("beta", {"mu": 0.1, "phi": 2000}, 0.9, 1),
        ("poisson", {"mu": 2}, 400, 1),
        ("poisson", {"mu": 2000}, 3, -1),
        ("negbinomial", {"mu": 2, "shape": 5}, 900, 1),
        ("binomial", {"mu": 0.9, "trials": 1000}, 20, -1),
        ("beta_binomial", {"mu": 0.01, "phi": 3000, "trials": 1000}, 900, 1),
    ],
)
def test_tails_too_small_for_a_float_match_brute_force(name, parameters, y, away):
    law, family = SCIPY[name](**parameters), FAMILIES[name]()
    if family.support.discrete:
        beyond = np.arange(y + 1, y + 500) if away > 0 else np.arange(y + 1)
        expected = np.logaddexp.reduce(law.logpmf(beyond))
    else:
        expected = log_integral(law.logpdf, y, away)
    floats = {key: float(value) for key, value in parameters.items()}
    assert expected < -750
    assert run(lambda: Response(family, **floats).tails(float(y)))[away > 0] == pytest.approx(
        expected, abs=1e-6
    )


def test_large_poisson_counts_keep_their_variance():
    draws = np.asarray(
        response(FAMILIES["poisson"](), np.log(1e9)).sample(jax.random.key(0), (20_000,))
    )
    assert draws.var() == pytest.approx(1e9, rel=0.04)


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_log_probabilities_keep_their_precision_in_the_tails(link, law):
    eta = np.array([-50, -21, -8, -1e-9, 0, 0.5, 8, 21])
    np.testing.assert_allclose(Linked(link, eta).log, law.logcdf(eta), rtol=1e-9, atol=1e-15)
    np.testing.assert_allclose(
        Linked(link, eta).log_complement, law.logsf(eta), rtol=1e-9, atol=1e-15
    )


@pytest.mark.parametrize("link", INVERSE)
def test_a_link_undoes_its_inverse(link):
    assert LINKS[link].forward(INVERSE[link](0.4)) == pytest.approx(0.4)
