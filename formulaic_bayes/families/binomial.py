"""Successes out of a known number of trials."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.families.base import COUNTS, Auxiliary, Counts, register_family
from formulaic_bayes.families.beta import shapes
from formulaic_bayes.families.links import PROBABILITY_LINKS, Array, Linked
from formulaic_bayes.families.tails import Tails, beta_tails, differentiated_forwards, log_beta
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.families import log_odds
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, lax, random, special

SUCCESSES = replace(COUNTS, remedy="Give the number of successes, and not their share.")


@register_family
class Binomial(Counts):
    """Each trial succeeds with probability mu."""

    name = "binomial"
    support = SUCCESSES
    links = PROBABILITY_LINKS
    additions = ("trials",)

    def in_numpyro(self, mu: Expression, trials: Expression) -> Expression:
        return call("dist.Binomial", trials, logits=log_odds(mu))

    def log_density(self, y: Array, mu: Linked, trials: Linked) -> Array:
        n = trials.value
        return _log_ways(n, y) + y * mu.log + (n - y) * mu.log_complement

    def log_tails(self, y: Array, mu: Linked, trials: Linked) -> Tails:
        return beta_tails(y + 1, jnp.maximum(trials.value - y, 1), mu.log_odds).swapped

    def log_zero(self, mu: Linked, trials: Linked) -> Array:
        # Staying below zero keeps the chance of a success from rounding to nothing.
        return jnp.minimum(trials.value * mu.log_complement, -1e-150)

    def mean(self, mu: Linked, trials: Linked) -> Array:
        return trials.value * mu.value

    def sample(self, key: Array, mu: Linked, trials: Linked) -> Array:
        return random.binomial(key, trials.value, mu.value)


@register_family
class BetaBinomial(Counts):
    """Binomial, with each row's probability drawn from beta(mu phi, (1 − mu) phi)."""

    name = "beta_binomial"
    support = SUCCESSES
    links = PROBABILITY_LINKS
    auxiliary_names = ("phi",)
    additions = ("trials",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        return {"phi": Auxiliary(default("lognormal", 2.5, 2), near=10.0)}

    def log_density(self, y: Array, mu: Linked, phi: Linked, trials: Linked) -> Array:
        return _log_beta_binomial(*shapes(mu, phi), y, trials.value)

    def log_tails(self, y: Array, mu: Linked, phi: Linked, trials: Linked) -> Tails:
        return Tails(*differentiated_forwards(_summed_tails, *shapes(mu, phi), y, trials.value))

    def log_zero(self, mu: Linked, phi: Linked, trials: Linked) -> Array:
        """For a tiny first shape the exact form cancels, and its first-order term is enough."""
        (a, b), n = shapes(mu, phi), trials.value
        first_order = -a * (special.digamma(b + n) - special.digamma(b))
        return jnp.where(a < 1e-7 * b, first_order, _log_beta_binomial(a, b, 0.0, n))

    def mean(self, mu: Linked, phi: Linked, trials: Linked) -> Array:
        return trials.value * mu.value

    def sample(self, key: Array, mu: Linked, phi: Linked, trials: Linked) -> Array:
        chance_key, count_key = random.split(key)
        return random.binomial(count_key, trials.value, random.beta(chance_key, *shapes(mu, phi)))


def _log_ways(n: Array, y: Array) -> Array:
    return special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)


def _log_beta_binomial(a: Array, b: Array, y: Array, n: Array) -> Array:
    return _log_ways(n, y) + log_beta(a + y, b + (n - y)) - log_beta(a, b)


def _summed_tails(a: Array, b: Array, y: Array, n: Array) -> Array:
    """Both tails, count by count, each probability following from the one before."""

    def add(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        term, below, above = state
        left = jnp.maximum(n - k, 0)
        term += jnp.log((left + 1) * (a + (k - 1)) / (k * (b + left)))
        return (
            term,
            jnp.where(k <= jnp.minimum(y, n), jnp.logaddexp(below, term), below),
            jnp.where((y < k) & (k <= n), jnp.logaddexp(above, term), above),
        )

    at_zero = _log_beta_binomial(a, b, 0.0, n)
    start = (at_zero, at_zero, jnp.full_like(at_zero, -1e300))
    return jnp.stack(lax.fori_loop(1, jnp.max(n).astype(int) + 1, add, start)[1:])
