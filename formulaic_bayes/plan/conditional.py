"""The quadratic approximation to the likelihood that whitens a block of effects.

It starts as a rough guess, and the sampler refits it during warm-up. It enters the model as data,
so refitting it compiles nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from formulaic_bayes.graph.expressions import Data, Expression, Ref, Structured, call
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Graph, Latent, Predictor, Varying
from formulaic_bayes.graph.rewriting import with_arrays


class Reach(NamedTuple):
    """A predictor that a block feeds, and its terms: summed `before` it, its own, and `later`."""

    predictor: str
    before: str | None
    terms: tuple[Varying, ...]
    later: tuple[Varying, ...]


class Probe(NamedTuple):
    """Averages over some draws: nodes' values, and the log likelihood's derivatives by row.

    `score` is by predictor, and `curvature`, the negative second derivative, by pair of them.
    `variances` has each block's mean square by term, or by weight.
    """

    values: Mapping[str, np.ndarray]
    score: Mapping[str, np.ndarray]
    curvature: Mapping[tuple[str, str], np.ndarray]
    variances: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], score: Any, curvature: Any) -> Probe:
        variances = {name: (np.atleast_2d(each) ** 2).mean(axis=0) for name, each in values.items()}
        return cls(values, score, curvature, variances)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for field in self for each in field.values())


@dataclass(frozen=True, eq=False)
class Whitened(Structured):
    block: Latent
    reaches: tuple[Reach, ...]
    bandwidth: int
    guess: Mapping[str, np.ndarray] = field(default_factory=dict)
    runs: tuple[str, Data] | None = None

    @property
    def splits(self) -> tuple[Reach, ...]:
        return self.reaches

    @property
    def rows(self) -> int:
        return len(self.reaches[0].terms[0].index.value)

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.block.report is not None
        return len(self.block.fitted.value), *self.block.report.shape[1:]

    @property
    def expression(self) -> Expression:
        zeros = np.zeros(self.rows)
        evidence = call(
            "inference.reparameterization.Evidence",
            *(Data(name, value) for name, value in self.guess.items()),
            so_far=tuple(
                Ref(each.before) if each.before else Data(f"{each.predictor}.zeros", zeros)
                for each in self.reaches
            ),
            loadings=tuple(tuple(term.loading for term in each.terms) for each in self.reaches),
        )
        kernel = (
            "inference.reparameterization.by_band"
            if self.block.memory
            else "inference.reparameterization.by_level"
        )
        return call(kernel, self.block.name, self.block.distribution, evidence, runs=self.runs)

    def refit(self, probe: Probe) -> dict[str, np.ndarray]:
        """The data that centre the approximation on the probed draws.

        At the effects' conditional mode, Pu = Zᵀs for the score s. So (P + H)u = Zᵀs + Hu, which
        is b at the probed predictors.
        """
        names = [each.predictor for each in self.reaches]
        weights = _positive_part(np.array([[probe.curvature[a, b] for b in names] for a in names]))
        shares = [_unabsorbed(each, weights[at, at], probe) for at, each in enumerate(self.reaches)]
        weights = weights * np.sqrt(np.array(shares)[:, None] * shares)
        if is_shared := self.block.is_personal and len(names) > 1:
            # Persons are alike enough that one factorisation serves them all, at far less cost.
            weights = np.repeat(weights.mean(axis=-1, keepdims=True), weights.shape[-1], axis=-1)
        zeros = np.zeros(weights.shape[-1])
        before = np.array(
            [probe.values[each.before] if each.before else zeros for each in self.reaches]
        )
        target = np.array([probe.score[name] for name in names]) + (weights * before).sum(axis=1)
        effects = probe.values[self.block.name]
        levels, size = effects.shape
        members = membership(self.reaches[0].terms[0], levels)
        inflation, is_wide = _taper_inflation(members, self.bandwidth)
        columns = self._columns()
        anchor = np.column_stack([members.T @ (column * target[at]) for at, column in columns])
        blocks = np.zeros((levels, size, self.bandwidth + 1, size))
        for a, (part_a, column_a) in enumerate(columns):
            for b, (part_b, column_b) in enumerate(columns):
                by_row = weights[part_a, part_b] * column_a * column_b
                blocks[:, a, :, b] = _diagonals(members, by_row * ~is_wide, self.bandwidth)
                if is_wide.any():
                    wide = _diagonals(members, by_row * is_wide * inflation, self.bandwidth)
                    blocks[:, a, :, b] += wide * _taper(self.bandwidth)
        name = self.block.name
        return {
            f"{name}.curvature": _as_band(blocks)
            if self.block.memory
            else blocks[: 1 if is_shared else None, :, 0].T.copy(),
            f"{name}.anchor": anchor + _times(blocks, effects),
            f"{name}.weights": weights,
        }

    def guessed(self, graph: Graph) -> Self:
        """As if each row measured its predictor at the typical value, give or take two units.

        A trait is measured at its rough scores, so that chains start with it the right way up.
        """
        rows = np.ones(self.rows)
        values = {self.block.name: np.zeros(self.shape)}
        score, curvature = {}, {}
        for reach in self.reaches:
            predictor = graph[reach.predictor]
            assert isinstance(predictor, Predictor)
            values[reach.before or ""] = rows * predictor.location
            away, error = (predictor.rough, 0.6) if isinstance(predictor, Trait) else (0, 2)
            precision = rows / (error * predictor.unit) ** 2
            score[reach.predictor] = away * precision
            for other in self.reaches:
                curvature[reach.predictor, other.predictor] = precision * (other is reach)
        return replace(self, guess=self.refit(Probe(values, score, curvature, {})))

    def _columns(self) -> list[tuple[int, np.ndarray | float]]:
        """For each of the block's terms in order, its predictor and its multiplier by row."""
        found = {
            term.first + at: (part, 1.0 if term.columns is None else term.columns.value[:, at])
            for part, reach in enumerate(self.reaches)
            for term in reach.terms
            for at in range(term.width)
        }
        return [found[at] for at in sorted(found)]


def resized(graph: Graph, arrays: Mapping[str, np.ndarray]) -> Graph:
    """A planned graph over arrays of other lengths, with guesses to match."""
    graph = with_arrays(graph, arrays)
    return graph.with_nodes(
        replace(block, coordinates=block.coordinates.guessed(graph))
        for block in graph.of_kind(Latent)
        if isinstance(block.coordinates, Whitened)
    )


def _unabsorbed(reach: Reach, curvature: np.ndarray, probe: Probe) -> np.ndarray:
    """The share of each row's curvature that the later, finer blocks leave for this one.

    Rows with curvature h in all, which share a level here and an effect of variance v there, tell
    this level only h/(1 + vh).
    """
    share, own = np.ones_like(curvature), reach.terms[0]
    for term in reversed(reach.later):
        if own.weights or term.weights or term.effects.name not in probe.variances:
            continue
        variances = probe.variances[term.effects.name][term.first : term.first + term.width]
        variance = variances[0] if term.columns is None else term.columns.value**2 @ variances
        pairs = own.index.value.astype(np.int64) << 32 | term.index.value
        cell = np.unique(pairs, return_inverse=True)[1]
        share /= 1 + np.bincount(cell, variance * curvature * share)[cell]
    return share


def _positive_part(weights: np.ndarray) -> np.ndarray:
    """Each row's matrix, without the negative curvature that a heavy tail or a mixture can have."""
    diagonal = np.eye(len(weights), dtype=bool)
    if not weights[~diagonal].any():
        return np.maximum(weights, 0)
    values, vectors = np.linalg.eigh(np.moveaxis(weights, -1, 0))
    return np.einsum("nab,nb,ncb->acn", vectors, np.maximum(values, 0), vectors, order="C")


def membership(term: Varying, levels: int) -> sparse.csr_array:
    """Membership weights, rows by levels."""
    index = term.index.value.reshape(len(term.index.value), -1)
    weights = np.ones(index.shape) if term.weights is None else term.weights.value
    rows, places = np.nonzero(weights)
    cells = (weights[rows, places], (rows, index[rows, places]))
    return sparse.csr_array(cells, shape=(len(index), levels))


def _taper(bandwidth: int) -> np.ndarray:
    """Bartlett's window, which cuts a matrix to a band and leaves it positive semidefinite."""
    return 1 - np.arange(bandwidth + 1) / (bandwidth + 1)


def _pairs(members: sparse.csr_array, apart: int) -> sparse.csr_array:
    """The products of each row's weights that lie so many levels apart."""
    return members[:, : members.shape[1] - apart].multiply(members[:, apart:])


def _taper_inflation(members: sparse.csr_array, bandwidth: int) -> tuple[np.ndarray, np.ndarray]:
    """The factor that gives each row its total curvature back, and which rows outreach the band."""
    reach = range(min(bandwidth + 1, members.shape[1]))
    shares = abs(members)
    by_distance = np.array(
        [(2 - (apart == 0)) * _pairs(shares, apart).sum(axis=1) for apart in reach]
    )
    is_wide = by_distance.sum(axis=0) < (1 - 1e-9) * shares.sum(axis=1) ** 2
    kept = _taper(bandwidth)[: len(reach)] @ by_distance
    return np.maximum(1, members.sum(axis=1) ** 2 / np.where(kept > 0, kept, 1)), is_wide


def _diagonals(members: sparse.csr_array, by_row: np.ndarray, bandwidth: int) -> np.ndarray:
    """Element [j, d] is (Mᵀ diag(by_row) M)[j, j + d]."""
    levels = members.shape[1]
    found = np.zeros((levels, bandwidth + 1))
    if by_row.any():
        for apart in range(min(bandwidth + 1, levels)):
            found[: levels - apart, apart] = by_row @ _pairs(members, apart)
    return found


def _times(blocks: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Hu, where blocks[j, :, d, :] is H's block for levels j and j + d."""
    result = np.einsum("jab,jb->ja", blocks[:, :, 0], effects)
    for apart in range(1, min(blocks.shape[2], len(effects))):
        block = blocks[:-apart, :, apart]
        result[:-apart] += np.einsum("jab,jb->ja", block, effects[apart:])
        result[apart:] += np.einsum("jab,ja->jb", block, effects[:-apart])
    return result


def _as_band(blocks: np.ndarray) -> np.ndarray:
    levels, size = blocks.shape[:2]
    rows = blocks.reshape(levels, size, -1)
    shifted = [np.pad(rows[:, at, at:], ((0, 0), (0, at))) for at in range(size)]
    return np.stack(shifted, axis=1).reshape(levels * size, -1)


Conditional, Derivatives = Whitened, Probe
