"""Whether a fit can be trusted, in plain words."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from formulaic_bayes.backend.draws import Attempt
from formulaic_bayes.errors import counted

HIGHEST_R_HAT = 1.01
LOWEST_ESS = 400


@dataclass(frozen=True)
class Verdict:
    r_hat: float
    ess: float
    divergences: int
    problems: tuple[str, ...]
    retries: str

    @classmethod
    def of(cls, summary: pd.DataFrame, attempts: tuple[Attempt, ...]) -> Verdict:
        r_hats, sizes = summary["r_hat"], summary[["ess_bulk", "ess_tail"]].min(axis=1)
        *abandoned, last = attempts
        problems = []
        if r_hats.isna().all():
            problems.append(
                "No reported quantity varies: all are fixed, or the chains never moved."
            )
        if r_hats.max() > HIGHEST_R_HAT:
            problems.append(
                f"The chains disagree about {r_hats.idxmax()} (R-hat {r_hats.max():.3f}). "
                "Take more draws; if that does not help, the data may not identify it."
            )
        if sizes.min() < LOWEST_ESS:
            problems.append(
                f"The draws of {sizes.idxmin()} are worth only {sizes.min():.0f} independent ones. "
                "Take more draws."
            )
        if last.divergences:
            problems.append(
                f"{last.divergences:,} of {last.transitions:,} transitions diverged, so part of the "
                "posterior may be missed. Tighten the priors on scales, or simplify the model."
            )
        retries = ""
        if abandoned:
            retries = (
                f"Sampling diverged at first, so it was redone with smaller steps "
                f"(target acceptance {last.target_accept:g})."
            )
        return cls(
            float(r_hats.max()), float(sizes.min()), last.divergences, tuple(problems), retries
        )

    @property
    def healthy(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        figures = (
            f"highest R-hat {self.r_hat:.3f}, lowest ESS {self.ess:,.0f}, "
            f"{counted(self.divergences, 'divergence')}."
        )
        headline = "The fit is healthy" if self.healthy else "Do not trust this fit yet"
        return "\n".join(filter(None, [f"{headline}: {figures}", *self.problems, self.retries]))

    __repr__ = __str__
