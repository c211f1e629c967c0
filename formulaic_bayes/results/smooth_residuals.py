"""What a fit's smooths have left in its residuals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from formulaic_bayes.graph.bases import Basis
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Likelihood, Predictor
from formulaic_bayes.graph.recurrences import Recurrence
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.posterior import Posterior

if TYPE_CHECKING:
    from formulaic_bayes.codegen.evaluate import Run

_FEWEST_DRAWS, _MOST_DRAWS, _CELLS = 20, 1000, 2**22


class _Score(NamedTuple):
    """The derivative of the log likelihood by a predictor's value in each row."""

    predictor: str
    likelihoods: tuple[str, ...]
    breadth: int = 0

    def answer(self, run: Run, key: Any, draw: Any) -> Any:
        import jax

        def log_likelihood(values: Any) -> Any:
            sites = run({self.predictor: values})
            return sum(sites[x]["fn"].log_prob(sites[x]["value"]).sum() for x in self.likelihoods)

        return jax.grad(log_likelihood)(run({})[self.predictor]["value"])


def doubts_about_smooths(model: CompiledModel, posterior: Posterior) -> Iterator[str]:
    """Scores are residuals for any family and any part: under a sound model they follow nothing.

    A learner's are not independent, since a trial's parameters reach all later trials.
    """
    if model.graph.of_kind(Recurrence):
        return
    for predictor in model.graph.of_kind(Predictor):
        doubts = [x.doubt for x in predictor.terms if isinstance(x, Basis) and x.doubt]
        if doubts and np.isfinite(scores := _scores(model, posterior, predictor.name)).all():
            yield from filter(None, (doubt(scores) for doubt in doubts))


def _scores(model: CompiledModel, posterior: Posterior, predictor: str) -> np.ndarray:
    """Averaged over some draws. For a trait's mean, they are the persons' distances from it."""
    from formulaic_bayes.codegen.evaluate import VALUE, Asked, Question, by_batches

    graph, rows, total = model.graph, len(model.bound.table), math.prod(posterior.shape)
    count = min(total, int(np.clip(_CELLS // rows, _FEWEST_DRAWS, _MOST_DRAWS)))
    draws = posterior.picked(np.linspace(0, total - 1, count).astype(int))
    traits = {}
    if graph.of_kind(Trait):
        from formulaic_bayes.results.persons import drawn_scores

        traits = drawn_scores(graph, graph.arrays, draws, 0)
    own = next((x.name for x in graph.of_kind(Trait) if x.with_mean[1] == predictor), None)
    likelihoods = tuple(node.name for node in graph.of_kind(Likelihood))
    asked: Asked = Question(predictor, VALUE) if own else _Score(predictor, likelihoods)
    means, emitted = np.zeros(rows), model.forward
    data = emitted.data_for(graph, {})
    for block, _, answers in by_batches(graph, emitted, data, draws, asked, "keep", 0, traits):
        means[block] += answers.sum(axis=0) / count
    return traits[own].mean(axis=0) - means if own else means
