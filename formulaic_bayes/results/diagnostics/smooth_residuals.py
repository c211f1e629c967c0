"""What a fit's smooths have left in its residuals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.predictors import Predictor
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.draws.persons import drawn_scores
from formulaic_bayes.results.draws.posterior import Posterior

_FEWEST_DRAWS, _MOST_DRAWS, _CELLS = 20, 1000, 2**22


def doubts_about_smooths(model: CompiledModel, posterior: Posterior) -> Iterator[str]:
    """Scores are residuals for any family and any part: under a sound model they follow nothing.

    A learner's are not independent, since a trial's parameters reach all later trials.
    """
    graph = model.graph
    for predictor in graph.of_kind(Predictor):
        doubts = [
            x.doubt.judge for x in graph.parents(predictor) if x.doubt and x.doubt.reads_scores
        ]
        if not doubts:
            continue
        apart = graph.without([predictor.name]).nodes
        above = graph.beneath(x for x in graph.of_kind(Likelihood) if x not in apart)
        if Unit.RUN not in above.units:
            scores = _scores(model, above, posterior, predictor.name)
            yield from filter(
                None, (doubt(scores) for doubt in doubts if np.isfinite(scores).all())
            )


def _scores(model: CompiledModel, above: Graph, posterior: Posterior, predictor: str) -> np.ndarray:
    """Averaged over some draws. For a trait's mean, they are the persons' distances from it."""
    from formulaic_bayes.codegen.evaluate import Evaluator
    from formulaic_bayes.codegen.queries import VALUE, Score, Site

    graph, rows, traits = model.graph, len(model.bound.table), above.of_kind(Trait)
    draws = posterior.thinned(int(np.clip(_CELLS // rows, _FEWEST_DRAWS, _MOST_DRAWS)))
    given = drawn_scores(graph, graph.arrays, draws, 0) if traits else {}
    own = next((x.name for x in traits if x.with_mean[1] == predictor), None)
    likelihoods = tuple(node.name for node in above.of_kind(Likelihood))
    query = Site(predictor, VALUE) if own else Score(predictor, likelihoods)
    blocks = Evaluator(graph, query, emitted=model.forward).blocks(draws, given=given)
    means = np.concatenate([block.mean(axis=0) for _, block in blocks])
    return given[own].mean(axis=0) - means if own else means
