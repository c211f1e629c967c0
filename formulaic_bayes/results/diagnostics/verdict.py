"""Whether a fit can be trusted, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from formulaic_bayes.errors import counted
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import DEEPEST_TREE, HIGHEST_PARETO_K, Draws, Weighing, pooled
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.diagnostics import prior_conflict
from formulaic_bayes.results.diagnostics.smooth_residuals import doubts_about_smooths
from formulaic_bayes.results.draws.convergence import bfmi, normal_scores, split_r_hat
from formulaic_bayes.results.draws.posterior import Posterior

HIGHEST_R_HAT = 1.01
# Looser than for the population, since among thousands of units some will stray by chance.
_HIGHEST_UNIT_R_HAT = 1.1
LOWEST_ESS = 400
_LOWEST_BFMI = 0.2
_MOST_DEEPEST_SHARE = 0.1
_AMPLE_DRAWS = 2000
_MOST_THINNING = 5
_THINNING_FOR_UNITS = 3
_FEWEST_DRAWS_A_CHAIN = 100
_CELLS_AT_ONCE = 2**19


class Mixing:
    """How well the chains mixed, which both the sampler and the verdict ask."""

    def __init__(self, posterior: Posterior, sampled: Draws, summary: pd.DataFrame) -> None:
        self.posterior, self.sampled = posterior, sampled
        self.r_hats, self.sizes = summary["r_hat"], summary[["ess_bulk", "ess_tail"]].min(axis=1)

    @cached_property
    def units_apart(self) -> dict[str, float]:
        """The R-hat of each unit's value, such as a subject's, that the chains disagree about."""
        found: dict[str, float] = {}
        posterior = self.posterior
        for node in posterior.graph.reported:
            # Scores that were integrated out have no chains.
            if not (node.report and node.report.per_unit and node.name in posterior.values):
                continue
            values = np.moveaxis(posterior.values[node.name].reshape(*posterior.shape, -1), -1, 0)
            blocks = np.array_split(values, 1 + values.size // _CELLS_AT_ONCE)
            r_hats = np.concatenate([split_r_hat(block) for block in blocks])
            if len(apart := np.flatnonzero(r_hats > _HIGHEST_UNIT_R_HAT)):
                entries = node.report.entries(node.name)
                found |= {entries[at].label: float(r_hats[at]) for at in apart}
        return found

    def thinning(self) -> int:
        """How many times longer to run, if the draws ought to suffice for health and do not."""
        if math.prod(self.posterior.shape) < _AMPLE_DRAWS:
            return 1
        if self.r_hats.max() > HIGHEST_R_HAT or self.sizes.min() < LOWEST_ESS:
            return int(np.clip(np.ceil(2.5 * LOWEST_ESS / self.sizes.min()), 2, _MOST_THINNING))
        return _THINNING_FOR_UNITS if self.units_apart else 1

    def complaints(self, has_cause: bool) -> Iterator[str]:
        """If the model has a fault that may be their cause, mending that is the first remedy."""
        r_hats, sizes, last = self.r_hats, self.sizes, self.sampled.attempts[-1]

        def complaint(symptom: str, remedy: str) -> str:
            return f"{symptom} {'Mend the above first.' if has_cause else remedy}"

        if r_hats.isna().all():
            yield "No reported quantity varies: all are fixed, or the chains never moved."
        if r_hats.max() > HIGHEST_R_HAT:
            yield complaint(
                f"The chains disagree about {r_hats.idxmax()} (R-hat {r_hats.max():.3f}).",
                "Take more draws; if that does not help, the data may not identify it.",
            )
        if sizes.min() < LOWEST_ESS:
            yield complaint(
                f"The draws of {sizes.idxmin()} are worth only {sizes.min():.0f} independent ones.",
                "Take more draws.",
            )
        if last.divergences:
            yield complaint(
                f"{last.divergences:,} of {last.draws:,} draws diverged, so part of the "
                "posterior may be missed.",
                "Tighten the priors on scales, or simplify the model.",
            )
        if sizes.notna().any() and self.posterior.shape[1] >= _FEWEST_DRAWS_A_CHAIN:
            yield from self._unexplored()

    def _unexplored(self) -> Iterator[str]:
        """Signs, besides the population rows' R-hat and ESS, that the chains did not explore."""
        statistics = self.sampled.statistics
        if apart := self.units_apart:
            worst = max(apart, key=apart.__getitem__)
            others = f" and {counted(len(apart) - 1, 'other value')} of units" * (len(apart) > 1)
            yield (
                f"The chains disagree about {worst} (R-hat {apart[worst]:.2f}){others}, so they "
                "may be stuck in different modes. Take more draws; if that does not help, let "
                "fewer parameters vary by unit."
            )
        share = np.mean(statistics.get("tree_depth", 0) >= DEEPEST_TREE)
        if share > _MOST_DEEPEST_SHARE:
            yield (
                f"{share:.0%} of the trajectories were cut at the greatest tree depth, and "
                f"{self.sizes.idxmin()} moves most slowly. The data hardly tell it from another "
                "quantity: remove one of them, or give it a tighter prior."
            )
        if "energy" in statistics and (lowest := bfmi(statistics["energy"]).min()) < _LOWEST_BFMI:
            yield (
                f"The chains move slowly between energies (E-BFMI {lowest:.2f}), so the tails of "
                f"{self._following(statistics['energy'])} may be missed. Give it a prior that "
                "rules out very small and very large values, such as a lognormal."
            )

    def _following(self, energy: np.ndarray) -> str:
        entries = self.posterior.graph.population_labels.entries
        scores = normal_scores(np.concatenate([energy[None], self.posterior.stacked(entries)]))
        return entries[np.abs((scores[1:] * scores[0]).sum(axis=(1, 2))).argmax()].label

    def retries(self) -> Iterator[str]:
        first, last = self.sampled.attempts[0], self.sampled.attempts[-1]
        if last.target_accept > first.target_accept and self.sampled.is_by_blocks:
            yield "Single precision proved too coarse, so sampling was redone in double."
        elif last.target_accept > first.target_accept:
            yield (
                "Sampling diverged at first, so it was redone with smaller steps "
                f"(target acceptance {last.target_accept:g})."
            )
        if (thin := last.thin) > 1:
            yield f"The chains mixed slowly, so they were run {thin} times as long and thinned."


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
    def of(cls, model: CompiledModel, mixing: Mixing) -> Verdict:
        """Faults of the model come first, since they are often why the chains mixed badly."""
        causes, sampled = tuple(_faults_of_the_model(model, mixing.posterior)), mixing.sampled
        if weighing := sampled.weighing:
            problems = (*causes, *_faults_of_the_weights(weighing))
            return cls(math.nan, weighing.ess, 0, problems, (), weighing.pareto_k)
        r_hat, ess = float(mixing.r_hats.max()), float(mixing.sizes.min())
        problems = (*causes, *mixing.complaints(bool(causes)))
        return cls(r_hat, ess, sampled.attempts[-1].divergences, problems, tuple(mixing.retries()))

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


def _faults_of_the_model(model: CompiledModel, posterior: Posterior) -> Iterator[str]:
    yield from doubts_about_smooths(model, posterior)
    graph, values = posterior.graph, posterior.values
    for node in graph.nodes:
        if node.doubt and not node.doubt.reads_scores:
            yield from filter(None, [node.doubt.judge(values[node.name])])
    parameters = {node.name: values[node.name] for node in graph.of_kind(Parameter)}
    yield from prior_conflict.complaints(graph, pooled(parameters))


def _faults_of_the_weights(weighing: Weighing) -> Iterator[str]:
    if not weighing.pareto_k <= HIGHEST_PARETO_K:
        yield (
            f"Pareto k is above {HIGHEST_PARETO_K}, so the posterior is too far from normal "
            'to be corrected by weights. Fit with `method="nuts"`.'
        )
    elif weighing.ess < LOWEST_ESS:
        yield (
            f"The draws are worth only {weighing.ess:.0f} independent ones. "
            'Take more draws, or fit with `method="nuts"`.'
        )
