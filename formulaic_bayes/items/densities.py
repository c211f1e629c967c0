"""Banks of items: a family whose mu is slope × t + intercept, for the trait t.

A bank's arrays have its columns on their first axis. An answer is the data's own number, and NaN,
which has log density 0, where there is none.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Self

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import log_ndtr, ndtr
from jax.scipy.stats import norm

from formulaic_bayes.families.base import Family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import Linked


class Bank[F: Family](ABC):
    """The `arrays` are `slope`, any `intercept`, and the family's other parameters."""

    def __init__(self, family: F, **arrays: Array) -> None:
        self.family, self.arrays = family, arrays

    def __getitem__(self, columns: object) -> Self:
        return type(self)(self.family, **{k: v[columns] for k, v in self.arrays.items()})

    def parameters(self, t: Array) -> dict[str, Linked]:
        own = {k: v for k, v in self.arrays.items() if k not in ("floor", "ceiling")}
        slope, intercept = own.pop("slope"), own.pop("intercept", 0)
        if "mu" in self.family.vectors:
            # XLA undoes this stack where the family takes the categories one by one.
            lines = zip(*(jnp.unstack(each, axis=-1) for each in (slope, intercept)), strict=True)
            own["mu"] = jnp.stack([a * t + b for a, b in lines], axis=-1)
        else:
            own["mu"] = slope * t + intercept
        return {name: Linked("identity", each) for name, each in own.items()}

    def log_density(self, y: Array, t: Array) -> Array:
        is_gap = jnp.isnan(y)
        density = self.family.log_density(jnp.where(is_gap, 0, y), **self.parameters(t))
        return jnp.where(is_gap, 0, density)

    def draw(self, key: Array, t: Array) -> Array:
        return self.family.sample(key, **self.parameters(t))

    @abstractmethod
    def moments(self, t: Array) -> tuple[Array, Array]:
        """The answer's mean and variance."""

    @abstractmethod
    def curves(self, t: Array) -> Array:
        """What a plot of the item shows, along a new first axis."""

    @abstractmethod
    def information(self, t: Array) -> Array:
        """Fisher's: the mean square of d log p(y | t)/dt."""


class CategoryBank(Bank[Categories]):
    def _probabilities(self, t: Array) -> Array:
        return self.family.probabilities(**self.parameters(t))

    def moments(self, t: Array) -> tuple[Array, Array]:
        mean = self.family.mean(**self.parameters(t))
        squares = (jnp.nan_to_num(self.arrays["scores"]) - mean[..., None]) ** 2
        return mean, (self._probabilities(t) * squares).sum(axis=-1)

    def curves(self, t: Array) -> Array:
        return jnp.moveaxis(self._probabilities(t), -1, 0)

    def information(self, t: Array) -> Array:
        chances, change = jax.jvp(self._probabilities, (t,), (jnp.ones_like(t),))
        return jnp.where(chances > 0, change * (change / chances), 0).sum(axis=-1)


class NormalBank(Bank[Family]):
    """Normal answers, censored at any `floor` and `ceiling`."""

    def log_density(self, y: Array, t: Array) -> Array:
        density = super().log_density(y, t)
        for side, name in enumerate(("floor", "ceiling")):
            if (bound := self.arrays.get(name)) is not None:
                beyond = self.family.log_tails(bound, **self.parameters(t))[side]
                density = jnp.where(y == bound, beyond, density)
        return density

    def draw(self, key: Array, t: Array) -> Array:
        return jnp.clip(super().draw(key, t), self.arrays.get("floor"), self.arrays.get("ceiling"))

    def moments(self, t: Array) -> tuple[Array, Array]:
        (low, high), sigma = self._ends(t), self.arrays["sigma"]
        below, above = ndtr(low), ndtr(-high)
        first = low * below + high * above + norm.pdf(low) - norm.pdf(high)
        second = low**2 * below + high**2 * above + _inner_square(low, high)
        return self.parameters(t)["mu"].value + sigma * first, sigma**2 * (second - first**2)

    def curves(self, t: Array) -> Array:
        return self.moments(t)[0][None]

    def information(self, t: Array) -> Array:
        low, high = self._ends(t)
        censored = sum(jnp.exp(2 * norm.logpdf(z) - log_ndtr(z)) for z in (low, -high))
        uncensored = (self.arrays["slope"] / self.arrays["sigma"]) ** 2
        return uncensored * (_inner_square(low, high) + censored)

    def _ends(self, t: Array) -> list[Array]:
        """The floor and the ceiling, in sds from mu; 30 is as good as none."""
        mu, own = self.parameters(t)["mu"].value, self.arrays
        return [
            (own[name] - mu) / own["sigma"] if name in own else jnp.full_like(mu, far)
            for name, far in (("floor", -30.0), ("ceiling", 30.0))
        ]


def _inner_square(low: Array, high: Array) -> Array:
    """∫ z² φ(z) dz from low to high."""
    return ndtr(high) - ndtr(low) + low * norm.pdf(low) - high * norm.pdf(high)


def every_column(bank: Bank) -> Bank:
    """The bank with an axis after its columns, along which t may run."""
    return bank[:, None]


class Item(dist.Distribution):
    """One item's answers, given each row's trait."""

    support = dist.constraints.real

    def __init__(self, bank: Bank, column: Array, trait: Array) -> None:
        self.bank, self.own, self.trait = bank, bank[column], trait
        super().__init__(batch_shape=column.shape)

    def log_prob(self, value: Array) -> Array:
        return self.own.log_density(value, self.trait)

    @property
    def mean(self) -> Array:
        return self.own.moments(self.trait)[0]

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.own.draw(key, jnp.broadcast_to(self.trait, sample_shape + self.batch_shape))


class Answers(dist.Distribution):
    """A whole bank's answers, columns by rows, given each row's trait."""

    support = dist.constraints.real

    def __init__(self, bank: Bank, trait: Array) -> None:
        self.bank, self.trait = bank, trait
        super().__init__(batch_shape=trait.shape)

    def log_prob(self, value: Array) -> Array:
        return every_column(self.bank).log_density(value, self.trait).sum(axis=0)
