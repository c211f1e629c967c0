"""What only the draws can show of a plan: a rule that is too coarse."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from formulaic_bayes import plan as planner
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.inference.draws import pooled
from formulaic_bayes.plan.marginalize import Integration, sample_scores


def reviewed(planned: Graph, values: Mapping[str, np.ndarray]) -> Graph:
    """The same graph if its draws, by chain and draw, stand; otherwise one to sample again."""
    for node in planned.of_kind(Likelihood):
        if isinstance(used := node.distribution, Integration):
            from formulaic_bayes.inference.marginalize import accurate

            arrays = used.source.arrays
            better = accurate(used, arrays, pooled(values))
            if better and better.rule == used.rule:
                return planned
            if better:
                # A margin makes it unlikely that later draws will ask for more.
                better = replace(better, rule=better.rule.finer(1.1))
            if better and better.is_worthwhile:
                return planned.with_nodes([better.likelihood])
            return planner.plan(sample_scores(used.source, arrays), planner.LATER_PASSES)
    return planned
