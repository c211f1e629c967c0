"""Every registered family, alone and in every wrapper that accepts it, meets these tests."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from formulaic_bayes.backend.compiling import precision
from formulaic_bayes.components.families.base import FAMILIES
from formulaic_bayes.components.families.two_part import TwoPart
from formulaic_bayes.components.links import LINKS, PROBABILITY_LINKS, Linked
from formulaic_bayes.kernels.responses import Response

SCIPY = {
    "gaussian": lambda mu, sigma: stats.norm(mu, sigma),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda mu, shape: stats.gamma(shape, scale=mu / shape),
    "bernoulli": lambda mu: stats.bernoulli(mu),
    "poisson": lambda mu: stats.poisson(mu),
    "negbinomial": lambda mu, shape: stats.nbinom(shape, shape / (shape + mu)),
}
INVERSE = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "sqrt": np.square,
    "inverse": np.reciprocal,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": stats.gumbel_l.cdf,
}
AUXILIARY = 1.3

PLAIN = [kind for kind in FAMILIES.values() if not issubclass(kind, TwoPart)]
WRAPPED = [
    wrapper(kind(), PROBABILITY_LINKS[at % 3])
    for wrapper in FAMILIES.values()
    if issubclass(wrapper, TwoPart)
    for at, kind in enumerate(PLAIN)
    if wrapper.accepts(kind)
]


def each(families):
    return pytest.mark.parametrize("family", families, ids=lambda one: f"{one}-{one.link.name}")


@pytest.fixture(autouse=True)
def double_precision():
    with precision():
        yield


def response(family, eta):
    parts = {name: Linked(link.name, eta) for name, link in family.parts.items()}
    return Response(family, **parts, **dict.fromkeys(family.auxiliary_names, AUXILIARY))


def reference(family, eta, y):
    """SciPy's log density and mean."""
    plain = getattr(family, "inner", family)
    law = SCIPY[plain.name](
        INVERSE[plain.link.name](eta), *[AUXILIARY] * len(plain.auxiliary_names)
    )
    density, zero = (law.pmf(y), law.pmf(0)) if plain.support.discrete else (law.pdf(y), 0)
    gate = INVERSE[family.link.name](eta)
    if family.name == "hurdle":
        density = np.where(y == 0, 1 - gate, gate * density / (1 - zero))
        return np.log(density), gate * law.mean() / (1 - zero)
    if family.name == "zero_inflated":
        return np.log(gate * (y == 0) + (1 - gate) * density), (1 - gate) * law.mean()
    return np.log(density), law.mean()


def outcomes(family):
    candidates = np.array([-1.5, 0, 0.4, 1, 2, 7])
    return candidates[family.support.holds(candidates)]


@each([kind(link) for kind in PLAIN for link in kind.links] + WRAPPED)
def test_density_and_mean_agree_with_scipy(family):
    eta, y = np.array([[0.2], [0.9], [1.7]]), outcomes(family)
    found = jax.jit(lambda: (response(family, eta).log_prob(y), response(family, eta).mean))()
    for ours, theirs in zip(found, reference(family, eta, y), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@each([kind() for kind in PLAIN] + WRAPPED)
def test_density_and_gradient_are_finite_in_the_tails(family):
    y = outcomes(family)
    eta = np.array([-60.0, -30, 30])[:, None] + 0 * y
    value, gradient = jax.jit(
        jax.value_and_grad(lambda at: response(family, at).log_prob(y).sum())
    )(eta)
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


@each([kind() for kind in PLAIN] + WRAPPED)
def test_draws_have_the_stated_mean_and_probabilities(family):
    count, eta = 40_000, np.array(-0.3)
    draws = np.asarray(
        jax.jit(lambda key: response(family, eta).sample(key, (count,)))(jax.random.key(0))
    )
    assert family.support.holds(draws).all()
    assert abs(draws.mean() - reference(family, eta, draws[0])[1]) < 4 * draws.std() / count**0.5
    for value in outcomes(family)[family.point_masses(outcomes(family))]:
        chance = np.exp(reference(family, eta, value)[0])
        assert stats.binomtest(int((draws == value).sum()), count, chance).pvalue > 1e-4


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
