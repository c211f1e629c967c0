"""Each registered family's counterpart in SciPy, and the family as the kernels see it."""

import numpy as np
import pytest
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.distribution import Response
from formulaic_bayes.families.links import PROBABILITY_LINKS, Linked
from formulaic_bayes.families.two_part import TwoPart
from formulaic_bayes.inference.draws import Attempt, Draws, Settings


def skew_normal(mu, sigma, delta):
    standard = stats.skewnorm(delta / np.sqrt(1 - delta**2))
    scale = sigma / standard.std()
    return stats.skewnorm(*standard.args, mu - scale * standard.mean(), scale)


SCIPY = {
    "gaussian": lambda mu, sigma: stats.norm(mu, sigma),
    "student": lambda mu, sigma, nu: stats.t(nu, mu, sigma),
    "skew_normal": skew_normal,
    "exgaussian": lambda mu, sigma, rate: stats.exponnorm(1 / (sigma * rate), mu - 1 / rate, sigma),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda mu, shape: stats.gamma(shape, scale=mu / shape),
    "weibull": lambda mu, shape: stats.weibull_min(shape, 0, mu / stats.weibull_min.mean(shape)),
    "exponential": lambda mu: stats.expon(scale=mu),
    "beta": lambda mu, phi: stats.beta(mu * phi, (1 - mu) * phi),
    "bernoulli": lambda mu: stats.bernoulli(mu),
    "binomial": lambda mu, trials: stats.binom(trials, mu),
    "beta_binomial": lambda mu, phi, trials: stats.betabinom(trials, mu * phi, (1 - mu) * phi),
    "poisson": lambda mu: stats.poisson(mu),
    "negbinomial": lambda mu, shape: stats.nbinom(shape, shape / (shape + mu)),
}
INVERSE = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logm1": lambda eta: 1 + np.exp(eta),
    "atanh": np.tanh,
    "sqrt": np.square,
    "inverse": np.reciprocal,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": stats.gumbel_l.cdf,
}
SETTINGS = {"nu": 4.5, "delta": 0.8, "phi": 3.5, "trials": 9.0}

PLAIN = [kind for kind in FAMILIES.values() if not issubclass(kind, TwoPart | Categories)]
WRAPPED = [
    wrapper(kind(), PROBABILITY_LINKS[at % 3])
    for wrapper in FAMILIES.values()
    if issubclass(wrapper, TwoPart)
    for at, kind in enumerate(PLAIN)
    if wrapper.accepts(kind)
]


def each(families, slow=()):
    cases = [*families, *(pytest.param(one, marks=pytest.mark.slow) for one in slow)]
    return pytest.mark.parametrize("family", cases, ids=lambda one: f"{one}-{one.link.name}")


def settings(family):
    names = [*family.auxiliary_names, *["trials"] * family.takes("trials")]
    return {name: SETTINGS.get(name, 1.3) for name in names}


def response(family, eta, **changed):
    parts = {name: Linked(link.name, eta) for name, link in family.parts.items()}
    return Response(family, **parts, **settings(family) | changed)


def outcomes(family):
    candidates = np.array([-1.5, 0, 0.05, 0.4, 0.9, 1, 2, 7])
    return candidates[family.support.holds(candidates)]


class Reference:
    """A point mass of `zero` at 0, and elsewhere `factor` times SciPy's `law`."""

    def __init__(self, family, eta, **changed):
        plain = getattr(family, "inner", family)
        self.law = SCIPY[plain.name](INVERSE[plain.link.name](eta), **settings(plain) | changed)
        self.discrete, self.two_part = plain.support.discrete, plain is not family
        self.own_zero = self.law.pmf(0) if self.discrete else 0
        gate = INVERSE[family.link.name](eta)
        self.factor = {"hurdle": gate / (1 - self.own_zero), "zero_inflated": 1 - gate}.get(
            family.name, 1
        )
        self.zero = 1 - self.factor * (1 - self.own_zero)

    def density(self, y):
        density = self.factor * (self.law.pmf(y) if self.discrete else self.law.pdf(y))
        return np.where(y == 0, self.zero, density) if self.two_part else density

    def cdf(self, y):
        return self.factor * self.law.cdf(y) + (y >= 0) * (1 - self.factor)

    def mean(self):
        return self.factor * self.law.mean()

    def mass(self, lb, ub):
        return self.cdf(ub) - self.cdf(np.ceil(lb) - 1 if self.discrete else lb - 1e-200)

    def mean_within(self, lb, ub):
        if self.discrete:
            y = np.arange(np.ceil(max(lb, 0)), np.floor(min(ub, 2000)) + 1)
            return y @ self.density(y) / self.mass(lb, ub)
        lower, upper = self.law.support()
        return (
            self.factor * self.law.expect(lb=max(lb, lower), ub=min(ub, upper)) / self.mass(lb, ub)
        )


def pinned(model, values):
    """A fit whose four draws all hold these values, by node, so that nothing is sampled."""
    draws = {
        name: np.tile(np.asarray(x, float), (1, 4, *[1] * np.ndim(x))) for name, x in values.items()
    }
    return fb.Fit(model, Draws(draws, {}, Settings(1, 1, 4, 100, None), (Attempt(0.8, 1, 0, 4),)))


def one_draw(answers):
    return answers.values[0, 0]
