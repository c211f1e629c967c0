"""An answer's mean over the populations that some blocks of effects come from.

Normal effects reach a row only through its predictors, which are then jointly normal. So however
many terms and groupings there are, they need an axis for each predictor and no more. Any other
block has an axis for each term, which its quantile function carries to the effects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax, nn
from jax.scipy.special import gammainc, gammaincc, log_ndtr

from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.evaluate import BLOCK_CELLS, Query, Run, width
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Node
from formulaic_bayes.graph.predictors import Predictor, Varying
from formulaic_bayes.inference import cubature
from formulaic_bayes.linalg import batched
from formulaic_bayes.terms.groups.effects import Independent
from formulaic_bayes.terms.pooling.populations import LogitBeta

_DRAWS_AT_ONCE, _ROWS_AT_ONCE = 128, 512
RULE = "cubature rule"
_POINTS_FOR_A_HISTORY = 64
_EDGES = np.linspace(-6, 6, 193)


class PopulationMean(Query):
    """Another query's answer, with some `blocks` beneath it averaged out by a rule in the data.

    With `has_history` a row's answer depends on other rows' effects too.
    """

    def __init__(self, graph: Graph, query: Query, blocks: Sequence[Latent], has_history: bool):
        self.graph, self.query, self.blocks, self.has_history = graph, query, blocks, has_history
        (node,) = query.nodes
        graph = graph.beneath([graph[node]])
        self.normal = [x for x in self.blocks if x.distribution.is_normal and not has_history]
        self.others = [each for each in self.blocks if each not in self.normal]
        steady = graph.without(each.name for each in self.normal).nodes
        nearest = dict.fromkeys(_nearest_predictors(graph, graph[node]))
        self.predictors = [each.name for each in nearest if each not in steady]
        terms = (term for each in graph.of_kind(Predictor) for term in each.terms)
        self.shared = {x.effects.name: x for x in terms if isinstance(x, Varying) and x.weights}
        # Where an answer depends on several levels, each takes the points in its own order.
        self.staggered = [x for x in self.others if has_history or x.name in self.shared]
        self.axes = len(self.predictors) + sum(map(width, self.others))

    def __repr__(self) -> str:
        return repr((self.query, [block.name for block in self.blocks], self.has_history))

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.query.nodes

    def most_at_once(self, data: Arrays) -> tuple[int, int]:
        """Each point passes over the same cells, so they should stay in the processor's cache."""
        mapped = (x for x in self.others if not x.is_personal)
        cells = 1 + 32 * sum(len(data[x.fitted.name]) * width(x) for x in mapped)
        return int(np.clip(BLOCK_CELLS // cells, 1, _DRAWS_AT_ONCE)), _ROWS_AT_ONCE

    def rule(self, trial: Callable[[cubature.Rule, Arrays], Any], draws: Arrays) -> cubature.Rule:
        """One that suffices for a trial on some of the draws, among them the most extreme."""
        if self.has_history:
            return cubature.spread(self.axes, _POINTS_FOR_A_HISTORY)
        count = len(next(iter(draws.values())))
        unknowns = [each.name for each in self.graph.unknowns]
        picked = np.linspace(0, count - 1, min(count, _DRAWS_AT_ONCE)).astype(int)
        if count > _DRAWS_AT_ONCE:
            beneath = self.graph.beneath(self.blocks).unknowns
            scales = (draws[x.name].reshape(count, -1) for x in beneath if x not in self.blocks)
            extreme = np.unique([at for each in scales for at in each.argmax(axis=0)])
            picked[: len(extreme[: len(picked) // 2])] = extreme[: len(picked) // 2]
        some = {name: draws[name][picked] for name in unknowns}
        return cubature.sufficient(lambda x: trial(x, some), self.axes, bool(self.staggered))

    def prepared(self, data: Arrays) -> dict[str, np.ndarray]:
        """The data, with each row's weights in a process summing to their root sum of squares.

        One effect shared by all the members then has the variance that independent ones would.
        """
        arrays = dict(data)
        for block in (each for each in self.normal if each.name in self.shared):
            term = self.shared[block.name]
            assert term.weights
            index, weights = data[term.index.name], data[term.weights.name]
            rows = np.indices(index.shape)[0].ravel()
            own = pd.Series(weights.ravel())
            squares = own * own.groupby([rows, index.ravel()]).transform("sum")
            process = data[block.by_level[1].name]
            total = squares.groupby([rows, process[index.ravel()]]).transform("sum")
            merged = squares / np.sqrt(total.where(total > 0, np.inf))
            arrays[term.weights.name] = merged.to_numpy().reshape(index.shape)
            arrays[f"{block.name} by process"] = process == np.unique(process)[:, None]
        return arrays

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        data = run.data
        run = run.given(
            {x.name: jnp.zeros((len(data[x.fitted.name]), width(x))) for x in self.blocks}
        )
        points, weights, shuffled, edges = data[RULE]
        sites = run()
        root = self._root(run, sites) if self.predictors else None
        maps = [_from_normals(sites[block.name]["fn"]) for block in self.others]

        def at(point: Array) -> Array:
            values, first = {}, len(self.predictors)
            for block, effects in zip(self.others, maps, strict=True):
                steps = np.arange(len(data[block.fitted.name]) if block in self.staggered else 1)
                values[block.name] = effects(
                    points[(point + shuffled * steps) % edges[-1], first : first + width(block)].T
                )
                first += width(block)
            if root is not None:
                centres = run(values) if values else sites
                shifts = batched.times(root, points[point, : len(root)])
                for name, shift in zip(self.predictors, shifts, strict=True):
                    values[name] = centres[name]["value"] + shift
            return self.query.answer(run.given(values), key, draw)

        def times_run(number: Array, product: Array) -> Array:
            first, last = edges[number], edges[number + 1]
            mean = lax.fori_loop(
                first, last, lambda n, total: total + weights[n] * at(n), jnp.zeros_like(origin)
            )
            ratio = jnp.where((first == last) | (origin == 0), 1, mean / origin)
            return jnp.where(number == 0, mean, product * ratio)

        origin = self.query.answer(run, key, draw)
        return lax.fori_loop(0, self.axes, times_run, jnp.zeros_like(origin))

    def _root(self, run: Run, sites: dict[str, Any]) -> Array:
        """The Cholesky factor of the predictors' covariance, with the rows last."""

        def loadings(block: Latent) -> Array:
            def predictors(effects: Array) -> Array:
                moved = run({block.name: effects})
                return jnp.stack([moved[name]["value"] for name in self.predictors])

            def along(innovations: Array) -> Array:
                zeros, law = sites[block.name]["value"], sites[block.name]["fn"]
                direction = jnp.broadcast_to(law.from_innovations(innovations), zeros.shape)
                return jax.jvp(predictors, (zeros,), (direction,))[1]

            units = jnp.asarray(batched.identity(width(block)))
            if block.name in self.shared:
                masks = run.data[f"{block.name} by process"]
                return jax.vmap(along)(jnp.concatenate([units * each for each in masks]))
            return jax.vmap(along)(units)

        covariance = sum(x[:, None] * x for block in self.normal for x in loadings(block))
        identity = jnp.asarray(batched.identity(len(self.predictors)))
        # Predictors may move as one, or in some rows not at all.
        return batched.cholesky(covariance * (1 + 1e-12 * identity) + 1e-200 * identity)


def _nearest_predictors(graph: Graph, node: Node) -> Iterator[Predictor]:
    for parent in graph.parents(node):
        if isinstance(parent, Predictor):
            yield parent
        else:
            yield from _nearest_predictors(graph, parent)


def _from_normals(law: Independent) -> Callable[[Array], Array]:
    """The map from standard normals, terms by levels or by 1, to effects with this distribution."""
    if isinstance(law, LogitBeta):
        logits = _logit_beta_quantiles(law.a, law.b)
        return lambda z: (logits(log_ndtr(z) - log_ndtr(-z)) - law.centre).T
    if (df := law.df) is None:
        return lambda z: jnp.broadcast_to(law.from_innovations(z), law.event_shape)
    # Student's innovations have the normals' direction, and log(|x|² / df) is a beta's logit.
    half = law.event_shape[1] / 2
    log_ratio = _logit_beta_quantiles(jnp.asarray(half), df / 2)

    def effects(z: Array) -> Array:
        squares = (z**2).sum(axis=0) + 1e-100
        odds = gammainc(half, squares / 2) / gammaincc(half, squares / 2)
        stretch = jnp.sqrt(df / squares) * jnp.exp(log_ratio(jnp.log(odds)) / 2)
        return jnp.broadcast_to(law.from_innovations(z * stretch), law.event_shape)

    return effects


def _logit_beta_quantiles(a: Array, b: Array) -> Callable[[Array], Array]:
    """From the log odds of a probability to that quantile of logit(x), for x ~ Beta(a, b).

    JAX has no such function. This one interpolates on a grid that widens into the tails.
    """
    a, b, middles = a[..., None], b[..., None], (_EDGES[1:] + _EDGES[:-1]) / 2
    centres, edges = (
        jnp.log(a / b) + jnp.sqrt(1 / a + 1 / b) * np.sinh(x) for x in (middles, _EDGES[1:-1])
    )
    mass = nn.softmax(a * centres - (a + b) * nn.softplus(centres) + np.log(np.cosh(middles)))
    below, above = (lax.cumsum(mass + 1e-300, mass.ndim - 1, reverse=x) for x in (False, True))
    log_odds = jnp.log(below[..., :-1] / above[..., 1:])
    interpolate = jnp.vectorize(jnp.interp, signature="(),(n),(n)->()")
    return lambda wanted: interpolate(wanted, log_odds, edges)
