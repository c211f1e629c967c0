"""A block's conditional posterior given the other unknowns, taken to be Gaussian.

Its precision is the prior's plus H, from a quadratic approximation to the log likelihood. That
starts as a rough guess, and the sampler refits it during warm-up. It enters the model as data, so
refitting it compiles nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, Structured, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.predictors import Basis, Predictor, Varying
from formulaic_bayes.graph.rewriting import with_arrays

_KERNELS = "inference.reparameterization"


class Split(NamedTuple):
    """A predictor's terms: the sum of those `before` a block, the block's own, and `later` ones."""

    predictor: str
    before: str
    terms: tuple[Varying | Basis, ...]
    later: tuple[Varying | Basis, ...]


class Derivatives(NamedTuple):
    """Averages over some draws: nodes' values, and the log likelihood's derivatives by row.

    `score` is by predictor, and `curvature`, the negative second derivative, by pair of them.
    `variances` has each block's mean square by term, or by weight.
    """

    values: Mapping[str, np.ndarray]
    score: Mapping[str, np.ndarray]
    curvature: Mapping[tuple[str, str], np.ndarray]
    variances: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], score: Any, curvature: Any) -> Self:
        variances = {name: (np.atleast_2d(each) ** 2).mean(axis=0) for name, each in values.items()}
        return cls(values, score, curvature, variances)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for field in self for each in field.values())


class Quadratic(NamedTuple):
    """H, as the arrays of a `structure` in `linalg.precision`, and the linear term b.

    b is the `anchor` less a linear function, with these `weights`, of the terms before the block.
    """

    structure: str
    curvature: Mapping[str, np.ndarray]
    anchor: np.ndarray
    weights: np.ndarray

    def arrays(self, block: str) -> dict[str, np.ndarray]:
        own = {**self.curvature, "anchor": self.anchor, "weights": self.weights}
        return {f"{block}.{name}": value for name, value in own.items()}


@dataclass(frozen=True, eq=False)
class Conditional(Structured):
    block: Latent
    splits: tuple[Split, ...]
    approximate: Callable[[Latent, tuple[Split, ...], Derivatives], Quadratic]
    guess: Quadratic | None = None

    @property
    def expression(self) -> Expression:
        assert self.guess
        name, before = self.block.name, tuple(Ref(each.before) for each in self.splits)
        *arrays, anchor, weights = (Data(*each) for each in self.guess.arrays(name).items())
        linear: Expression = Operation("-", (anchor, Operation("@", (*before, weights))))
        if not self.block.is_weights:
            terms = (each.terms for each in self.splits)
            loadings = tuple(
                tuple(x.loading for x in own if isinstance(x, Varying)) for own in terms
            )
            linear = call(f"{_KERNELS}.linear_term", anchor, weights, before, loadings)
        curvature = call(f"linalg.precision.{self.guess.structure}", *arrays)
        prior = self.block.distribution
        return call(f"{_KERNELS}.conditional", name, prior, curvature, linear)

    def refit(self, at: Derivatives) -> dict[str, np.ndarray]:
        """The data that centre the approximation on the draws that gave these derivatives."""
        return self.approximate(self.block, self.splits, at).arrays(self.block.name)

    def guessed(self, graph: Graph) -> Self:
        """As if each row measured its predictor at the typical value, give or take two units.

        A trait is measured at its rough scores, so that chains start with it the right way up. A
        large basis starts at its pilot fit, or a length scale can drift to where it misses a cycle.
        """
        values, score, curvature = {self.block.name: np.zeros(self.block.shape)}, {}, {}
        for name, before, (term, *_), _ in self.splits:
            predictor, known, rows = graph[name], graph[before], np.ones(len(term.by_row.value))
            assert isinstance(predictor, Predictor) and isinstance(known, Predictor)
            away, error = (predictor.rough, 0.6) if isinstance(predictor, Trait) else (0, 2)
            precision = (error * predictor.unit) ** -2
            if isinstance(term, Basis) and term.likely_fit:
                (values[self.block.name], precision), away = term.likely_fit, 0
            values[before], score[name] = rows * known.location, rows * away * precision
            for other in self.splits:
                curvature[name, other.predictor] = rows * precision * (other.predictor == name)
        at = Derivatives(values, score, curvature, {})
        return replace(self, guess=self.approximate(self.block, self.splits, at))


def resized(graph: Graph, arrays: Mapping[str, np.ndarray]) -> Graph:
    """A planned graph over arrays of other lengths, with guesses to match."""
    graph = with_arrays(graph, arrays)
    return graph.with_nodes(
        replace(block, coordinates=block.coordinates.guessed(graph))
        for block in graph.of_kind(Latent)
        if isinstance(block.coordinates, Conditional)
    )
