"""Populations of units: their distributions, and their averages on a parameter's own scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, nn, random
from jax.scipy.special import gammaln

from formulaic_bayes.families.links import LINKS
from formulaic_bayes.linalg import batched
from formulaic_bayes.terms.groups.effects import Independent


class Scale(NamedTuple):
    """A parameter is offset + factor × g⁻¹(η), for the link g."""

    link: str
    offset: Array | float = 0.0
    factor: Array | float = 1.0


def natural(scale: Scale, eta: Array) -> Array:
    return scale.offset + scale.factor * LINKS[scale.link].inverse(eta)


def linked(scale: Scale, value: Array) -> Array:
    return LINKS[scale.link].function((value - scale.offset) / scale.factor)


def of_groups(values: Array, group: Array) -> Array:
    """Each member's value, from one for each group or one for all."""
    return values[group] if jnp.ndim(values) else jnp.broadcast_to(values, group.shape)


def of_units(centre: Array, group: Array, shift: Array | None, effects: Array, at: int) -> Array:
    return of_groups(centre, group) + (0 if shift is None else shift) + effects[:, at]


def normal_mean(scale: Scale, centre: Array, sd: Array) -> Array:
    """E natural(η), for η ~ normal(centre, sd), by the trapezoid rule.

    The rule would miss the upper tail where g⁻¹(η) is a bound plus exp(η), but that is lognormal.
    """
    link = LINKS[scale.link]
    if all(np.isclose(link.forward(link.bounds[0] + np.exp(eta)), eta) for eta in (-1, -2)):
        return natural(scale, centre + sd**2 / 2)
    nodes = np.linspace(-6, 6, 81)
    weights = np.exp(-(nodes**2) / 2)
    values = natural(scale, centre[..., None] + sd[..., None] * nodes)
    return (values * (weights / weights.sum())).sum(axis=-1)


def beta_median(scale: Scale, centre: Array, concentration: Array) -> Array:
    """From the logit's density, on a grid that widens into the tails.

    That is far cheaper than inverting the incomplete beta function at every draw.
    """
    reach, count = 7.0, 256
    width = 2 * reach / count
    grid = -reach + width * (np.arange(count) + 0.5)
    a, b = (concentration * nn.sigmoid(sign * centre) for sign in (1, -1))
    sd = jnp.sqrt(1 / a + 1 / b)
    logits = centre[..., None] + sd[..., None] * np.sinh(grid)
    mass = nn.softmax(_log_kernel(a[..., None], b[..., None], logits) + np.log(np.cosh(grid)))
    below = jnp.clip((0.5 - jnp.cumsum(mass, axis=-1) + mass) / (mass + 1e-300), 0, 1)
    return natural(scale, centre + sd * jnp.sinh(-reach + width * below.sum(axis=-1)))


def _log_kernel(a: Array, b: Array, logits: Array) -> Array:
    """log xᵃ(1 − x)ᵇ, which is the beta density of x times dx/dlogit, up to a constant."""
    return a * logits - (a + b) * nn.softplus(logits)


class LogitBeta(Independent):
    """Effects logit(x) − logit(m), where x ~ Beta(ms, (1 − m)s), for each term and level.

    logit(m) is the centre of the level's group plus the level's shift, and s is that group's
    concentration. The effect's mode is 0, where its curvature is m(1 − m)s. That sets `scale`, so
    that the innovations are roughly standard normal and are reparameterized as normal ones are.
    """

    def __init__(
        self,
        centres: Sequence[Array],
        concentrations: Sequence[Array],
        shifts: Sequence[Array | None],
        group: Array,
    ) -> None:
        terms = []
        for centre, total, shift in zip(centres, concentrations, shifts, strict=True):
            if shift is not None:
                centre, total = of_groups(centre, group) + shift, of_groups(total, group)
            a, b = total * nn.sigmoid(centre), total * nn.sigmoid(-centre)
            sd = jnp.sqrt(1 / a + 1 / b)
            constant = gammaln(total) - gammaln(a) - gammaln(b) + jnp.log(sd)
            # Without covariates, the costly functions above ran once a group and not once a level.
            term = jnp.stack([centre, a, b, sd, constant], axis=-1)
            terms.append(term if shift is not None else term.reshape(-1, 5)[group])
        self.centre, self.a, self.b, self.sd, self.constant = jnp.moveaxis(jnp.stack(terms), -1, 0)
        super().__init__(self.sd[:, None] * batched.identity(len(terms)), jnp.arange(len(group)))

    def innovation_log_probs(self, innovations: Array) -> Array:
        logits = self.centre + self.sd * innovations
        return (self.constant + _log_kernel(self.a, self.b, logits)).sum(axis=0)

    def fresh_innovations(self, key: Array) -> Array:
        first, second = random.split(key)
        logits = random.loggamma(first, self.a) - random.loggamma(second, self.b)
        return (logits - self.centre) / self.sd
