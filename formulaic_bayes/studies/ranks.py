"""A finished calibration: the ranks, and the test of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd

from formulaic_bayes.display.plots.canvas import Figure
from formulaic_bayes.errors import counted, listing
from formulaic_bayes.studies import plots
from formulaic_bayes.studies.journal import Record, Task
from formulaic_bayes.studies.replicating import FAILED, FIT_COLUMNS, tally
from formulaic_bayes.studies.results import picked
from formulaic_bayes.studies.uniformity import Uniformity

DRAWS = 99
_MOST_FAILED = 0.1
_FEWEST_RANKS = 20


class Calibration:
    """`ranks` is by replication and label, each from 0 to 99, and `fits` has a row for each fit.

    Unhealthy fits are ranked with the rest. A failed fit's ranks are missing.
    """

    def __init__(self, records: Mapping[Task, list[Record]], seed: int, level: float) -> None:
        self.seed, self.level = seed, level
        index = pd.Index([task.replication + 1 for task in records], name="replication")
        fits = [fit for (fit,) in records.values()]
        self.fits = pd.DataFrame(fits, index, FIT_COLUMNS)
        self.ranks = pd.DataFrame([fit.get("ranks", {}) for fit in fits], index, dtype="Int64")
        self._uniformity = cache(lambda count: Uniformity(count, DRAWS))

    def summary(self) -> pd.DataFrame:
        """Each label's test, with the shares of true values below the posterior median and within
        its central 50% and 90%. `p_adjusted` allows for the number of labels, by Bonferroni."""
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        rows = {}
        for label in self.ranks:
            ranks = self.ranks[label].dropna().to_numpy(int)
            places = (ranks + 0.5) / (DRAWS + 1)
            rows[label] = {
                "ranks": len(ranks),
                "below_median": np.mean(places < 0.5),
                "within_50": np.mean(np.abs(places - 0.5) < 0.25),
                "within_90": np.mean(np.abs(places - 0.5) < 0.45),
                "p": self._uniformity(len(ranks)).p_value(ranks),
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("label")
        return table.assign(p_adjusted=np.minimum(table["p"] * len(table), 1))

    @property
    def problems(self) -> list[str]:
        failed, problems = self.fits["status"] == FAILED, []
        if len(uneven := self._summary.index[self._summary["p_adjusted"] < self.level]):
            problems.append(f"The ranks of {listing(uneven)} are not uniform.")
        if failed.mean() > _MOST_FAILED:
            problems.append(
                f"{failed.mean():.0%} of the fits failed, so much of the prior went untested. "
                "Tighten the priors."
            )
        if (~failed).sum() < _FEWEST_RANKS:
            problems.append(f"It takes {_FEWEST_RANKS} or more replications to test anything.")
        return problems

    @property
    def passed(self) -> bool:
        return not self.problems

    def plot(self, labels: str | Sequence[str] | None = None) -> Figure:
        """Each label's histogram of ranks, and its cumulative departure within the test's band."""
        chosen = picked("label", labels, list(self.ranks))
        ranks = {label: self.ranks[label].dropna().to_numpy(int) for label in chosen}
        return plots.ranks(ranks, self._uniformity, self.level / self.ranks.shape[1])

    def __str__(self) -> str:
        headline = f"Calibration {'passes' if self.passed else 'does not pass'}"
        size = f"{counted(len(self.fits), 'replication')}, seed {self.seed}"
        heading = [
            f"{headline} at level {self.level:g}: {size}.",
            *self.problems,
            *tally(self.fits),
        ]
        table = self._summary.to_string(float_format="{:.3g}".format, index_names=False)
        return "\n".join([*heading, "", table])

    __repr__ = __str__
