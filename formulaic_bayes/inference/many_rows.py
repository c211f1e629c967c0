"""A regression's log likelihood over many rows, as `plan.sufficient_statistics` prepares it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax

from formulaic_bayes.codegen.hoisting import in_two_stages
from formulaic_bayes.families.base import Family
from formulaic_bayes.families.distribution import Linked, Response, family


class Squares(dist.Distribution):
    """A few rows whose squared residuals sum to those of `count` normal rows, up to a constant."""

    support = dist.constraints.real

    def __init__(self, mean: Array, sigma: Array, count: Array) -> None:
        self.rows = Response(family("gaussian"), mu=mean, sigma=sigma)
        self.sigma, self.others = sigma, count - len(mean)
        super().__init__(event_shape=mean.shape)

    def log_prob(self, value: Array) -> Array:
        return self.rows.log_prob(value).sum() - self.others * jnp.log(self.sigma)


class Linear(NamedTuple):
    """g⁻¹(coefficients @ columns + offset), with `columns` as blocks by terms by rows."""

    link: str
    coefficients: Array | None = None
    columns: Array | None = None
    offset: Array | None = None


class InBlocks(dist.Distribution):
    """Values and `weights` are blocks by rows. A parameter is `Linear`, or one value for all.

    Each block yields its share of the gradient while it is still in the processor's cache, so the
    design crosses from memory once for a gradient.
    """

    support = dist.constraints.real

    def __init__(self, family: Family, weights: Array, **parameters: Linear | Array) -> None:
        self.family, self.weights = family, weights
        self.parameters = {
            name: each if isinstance(each, Linear) else Linear("identity", each)
            for name, each in parameters.items()
        }
        super().__init__(event_shape=weights.shape)

    def log_prob(self, value: Array) -> Array:
        unknowns = {name: each.coefficients for name, each in self.parameters.items()}
        rows = {name: (each.columns, each.offset) for name, each in self.parameters.items()}
        blocks = (value, self.weights, rows)
        one = jax.tree.map(lambda each: jax.ShapeDtypeStruct(each.shape[1:], each.dtype), blocks)
        prepare, finish = in_two_stages(self._of_block, one, unknowns)
        return _summed(finish, jax.vmap(prepare)(blocks), unknowns)

    def _of_block(self, block: Any, unknowns: dict[str, Array | None]) -> Array:
        y, weights, rows = block
        parameters = {}
        for name, (columns, offset) in rows.items():
            own = unknowns[name]
            terms = [own if columns is None else own @ columns, offset]
            head, *rest = (each for each in terms if each is not None)
            parameters[name] = Linked(self.parameters[name].link, sum(rest, head))
        return (weights * Response(self.family, **parameters).log_prob(y)).sum()


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _summed(of_block: Callable[[Any, Any], Array], blocks: Any, unknowns: Any) -> Array:
    return lax.map(lambda block: of_block(block, unknowns), blocks).sum()


@_summed.defjvp
def _summed_jvp(of_block: Callable[[Any, Any], Array], primals: Any, tangents: Any) -> Any:
    blocks, unknowns = primals
    by_block = lax.map(lambda block: jax.value_and_grad(of_block, 1)(block, unknowns), blocks)
    total, gradient = jax.tree.map(partial(jnp.sum, axis=0), by_block)
    return total, sum(jax.tree.leaves(jax.tree.map(jnp.vdot, gradient, tangents[1])))
