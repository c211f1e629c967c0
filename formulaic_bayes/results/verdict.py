"""Whether a fit can be trusted, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulaic_bayes.errors import counted
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import HIGHEST_PARETO_K, Draws, Weighing, pooled
from formulaic_bayes.results import exploration, prior_conflict
from formulaic_bayes.results.posterior import Posterior

HIGHEST_R_HAT = 1.01
LOWEST_ESS = 400
_AMPLE_DRAWS = 2000
_MOST_THINNING = 5
_THINNING_FOR_UNITS = 3
_FEWEST_DRAWS_A_CHAIN = 100


@dataclass(frozen=True)
class Mixing:
    """How well the chains mixed, which both the sampler and the verdict ask."""

    posterior: Posterior
    summary: pd.DataFrame

    @property
    def sizes(self) -> pd.Series:
        return self.summary[["ess_bulk", "ess_tail"]].min(axis=1)

    @cached_property
    def units_apart(self) -> dict[str, float]:
        return exploration.units_apart(self.posterior)

    def thinning(self) -> int:
        """How many times longer to run, if the draws ought to suffice for health and do not."""
        if math.prod(self.posterior.shape) < _AMPLE_DRAWS:
            return 1
        if self.summary["r_hat"].max() > HIGHEST_R_HAT or self.sizes.min() < LOWEST_ESS:
            return int(np.clip(np.ceil(2.5 * LOWEST_ESS / self.sizes.min()), 2, _MOST_THINNING))
        return _THINNING_FOR_UNITS if self.units_apart else 1


@dataclass(frozen=True)
class Verdict:
    """An approximation has a `pareto_k` and no R-hat, and its `ess` is that of its weights."""

    r_hat: float
    ess: float
    divergences: int
    problems: tuple[str, ...]
    retries: tuple[str, ...]
    pareto_k: float | None = None

    @classmethod
    def of(cls, mixing: Mixing, sampled: Draws, doubts: Iterable[str] = ()) -> Verdict:
        """Faults of the model come first, since they are often why the chains mixed badly."""
        causes = (*doubts, *_faults_of_the_model(mixing.posterior))
        if sampled.weighing:
            verdict = cls._of_approximation(sampled.weighing)
        else:
            verdict = cls._of_chains(mixing, sampled, bool(causes))
        return replace(verdict, problems=(*causes, *verdict.problems))

    @classmethod
    def _of_chains(cls, mixing: Mixing, sampled: Draws, has_cause: bool) -> Verdict:
        posterior, r_hats, sizes = mixing.posterior, mixing.summary["r_hat"], mixing.sizes
        *abandoned, last = sampled.attempts
        problems = []

        def complain(symptom: str, remedy: str) -> None:
            problems.append(f"{symptom} {'Mend the above first.' if has_cause else remedy}")

        if r_hats.isna().all():
            problems.append(
                "No reported quantity varies: all are fixed, or the chains never moved."
            )
        if r_hats.max() > HIGHEST_R_HAT:
            complain(
                f"The chains disagree about {r_hats.idxmax()} (R-hat {r_hats.max():.3f}).",
                "Take more draws; if that does not help, the data may not identify it.",
            )
        if sizes.min() < LOWEST_ESS:
            complain(
                f"The draws of {sizes.idxmin()} are worth only {sizes.min():.0f} independent ones.",
                "Take more draws.",
            )
        if last.divergences:
            complain(
                f"{last.divergences:,} of {last.draws:,} draws diverged, so part of the "
                "posterior may be missed.",
                "Tighten the priors on scales, or simplify the model.",
            )
        if sizes.notna().any() and posterior.shape[1] >= _FEWEST_DRAWS_A_CHAIN:
            apart, slowest = mixing.units_apart, str(sizes.idxmin())
            problems += exploration.complaints(posterior, sampled.statistics, apart, slowest)
        retries = []
        if abandoned and last.target_accept > abandoned[0].target_accept:
            retries.append(
                "Sampling diverged at first, so it was redone with smaller steps "
                f"(target acceptance {last.target_accept:g})."
            )
        if last.thin > 1:
            retries.append(
                f"The chains mixed slowly, so they were run {last.thin} times as long and thinned."
            )
        figures = float(r_hats.max()), float(sizes.min()), last.divergences
        return cls(*figures, tuple(problems), tuple(retries))

    @classmethod
    def _of_approximation(cls, weighing: Weighing) -> Verdict:
        problems = []
        if not weighing.pareto_k <= HIGHEST_PARETO_K:
            problems.append(
                f"Pareto k is above {HIGHEST_PARETO_K}, so the posterior is too far from normal "
                'to be corrected by weights. Fit with `method="nuts"`.'
            )
        elif weighing.ess < LOWEST_ESS:
            problems.append(
                f"The draws are worth only {weighing.ess:.0f} independent ones. "
                'Take more draws, or fit with `method="nuts"`.'
            )
        return cls(math.nan, weighing.ess, 0, tuple(problems), (), weighing.pareto_k)

    @property
    def healthy(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        figures = (
            f"highest R-hat {self.r_hat:.3f}, lowest ESS {self.ess:,.0f}, "
            f"{counted(self.divergences, 'divergence')}."
        )
        headline = "The fit is healthy" if self.healthy else "Do not trust this fit yet"
        if self.pareto_k is not None:
            figures = f"Pareto k {self.pareto_k:.2f}, ESS {self.ess:,.0f}."
            headline = (
                "This approximate fit passes its check"
                if self.healthy
                else "Do not trust this approximate fit"
            )
        return "\n".join([f"{headline}: {figures}", *self.problems, *self.retries])

    __repr__ = __str__


def _faults_of_the_model(posterior: Posterior) -> Iterator[str]:
    graph, values = posterior.graph, posterior.values
    for node in graph.nodes:
        if node.doubt and not node.doubt.reads_scores:
            yield from filter(None, [node.doubt.judge(values[node.name])])
    parameters = {node.name: values[node.name] for node in graph.of_kind(Parameter)}
    yield from prior_conflict.complaints(graph, pooled(parameters))
