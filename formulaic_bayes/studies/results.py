"""A finished study: its tidy table, and summaries of that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.display.plots.canvas import Figure
from formulaic_bayes.errors import UsageError, counted, listing, suggest
from formulaic_bayes.studies.journal import Record, Task
from formulaic_bayes.studies.performance import MEASURES, performance
from formulaic_bayes.studies.replicating import FAILED, FIT_COLUMNS, HEALTHY, UNHEALTHY, Work, tally
from formulaic_bayes.validation import check_whole, choose, one_or_several

ESTIMATES = ["truth", "mean", "sd", "lower", "upper"]
_KEYS = ["setting", "replication", "model"]
_COUNTS = ["fits", "unhealthy", "failed"]


def check_setting_names(names: Iterable[str]) -> None:
    for name in names:
        if name in (*_KEYS, "label", "seed", *ESTIMATES, *FIT_COLUMNS):
            remedy = f"Rename it, as in `lambda seed, my_{name}: ...`."
            raise UsageError(
                f"A setting cannot be named `{name}`: results use that.", remedy=remedy
            )


class Study:
    """`table` has a row for each replication, model and label, and `fits` one for each fit.

    A failed fit keeps its rows, with no estimates. Settings and replications count from 1.
    """

    def __init__(
        self, work: Work, records: Mapping[Task, list[Record]], seed: int, prob: float
    ) -> None:
        self.seed, self.prob, self._work = seed, prob, work
        self.names = list(work.settings[0])
        self._settings = pd.DataFrame(
            {"setting": at + 1} | {name: _as_cell(value) for name, value in setting.items()}
            for at, setting in enumerate(work.settings)
        )
        fits = [
            {"setting": task.setting + 1, "replication": task.replication + 1} | fit
            for task in sorted(records, key=lambda task: task.setting)
            for fit in records[task]
        ]
        self.fits = self._settings.merge(pd.DataFrame(fits, columns=[*_KEYS, *FIT_COLUMNS]))
        self.table = self._settings.merge(_estimates(fits))

    def summary(
        self,
        *,
        by: str | Sequence[str] | None = None,
        null: float = 0.0,
        healthy_only: bool = False,
    ) -> pd.DataFrame:
        """Each measure and its `_mcse`, by setting, model and label.

        `by` keeps only some of the settings apart, and `by=[]` pools them all. An effect counts as
        found when its interval leaves out `null`. Unhealthy fits count unless `healthy_only`.
        """
        if not isinstance(null, Real):
            raise UsageError(f"`null` cannot be {null!r}.", remedy="Give the value of no effect.")

        def summarised(rows: pd.DataFrame) -> pd.Series:
            status = rows["status"]
            used = rows[status == HEALTHY if healthy_only else status != FAILED]
            counts = len(rows), (status == UNHEALTHY).sum(), (status == FAILED).sum()
            return pd.Series(
                dict(zip(_COUNTS, counts, strict=True))
                | {"truth": used["truth"].mean(), "mean": used["mean"].mean()}
                | performance(used, null)
            )

        groups = self.table.groupby([*self._apart(by), "model", "label"], sort=False, dropna=False)
        return groups.apply(summarised).astype(dict.fromkeys(_COUNTS, int))

    def plot(
        self,
        measures: str | Sequence[str] = ("bias", "rmse", "coverage", "power"),
        *,
        labels: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        null: float = 0.0,
        healthy_only: bool = False,
    ) -> Figure:
        """A panel for each label and measure: the models over the settings, ± 2 standard errors."""
        from formulaic_bayes.studies import plots

        summary = self.summary(by=by, null=null, healthy_only=healthy_only)
        known = list(summary.index.unique("label"))
        measures, labels = picked("measure", measures, MEASURES), picked("label", labels, known)
        return plots.measures(summary, measures, labels, self.prob)

    def data(self, replication: int, setting: int = 1) -> pd.DataFrame:
        """One replication's table, simulated again."""
        for name, number in (("replication", replication), ("setting", setting)):
            check_whole(name, number, 1)
            if number > (last := self.fits[name].max()):
                raise UsageError(f"There is no {name} {number}.", remedy=f"The last is {last}.")
        return self._work.simulated(self.seed, Task(replication - 1, setting - 1)).table

    def _apart(self, by: str | Sequence[str] | None) -> list[str]:
        names = self.names if by is None else one_or_several(by)
        for name in (name for name in names if name not in self.names):
            remedy = suggest(str(name), self.names, "settings") or "This study has no grid."
            raise UsageError(f"There is no setting `{name}`.", remedy=remedy)
        return names

    def __str__(self) -> str:
        summary = self.summary()
        shown = summary[[name for name in _COUNTS if summary[name].any()]].assign(
            **{name: [with_error(x, np.nan) for x in summary[name]] for name in ("truth", "mean")},
            **{
                name: list(map(with_error, summary[name], summary[f"{name}_mcse"]))
                for name in MEASURES
                if summary[name].notna().any() and name != "false_negative"
            },
        )
        size = counted(self.fits["replication"].max(), "replication")
        heading = [f"{size} of {counted(len(self._settings), 'setting')}, seed {self.seed}."]
        notes = [f"Intervals hold {self.prob:.0%}; Monte Carlo standard errors are in brackets."]
        truths = self.table.groupby(["setting", "label"], sort=False)["truth"].nunique()
        if len(drawn := truths[truths > 1].index.unique("label")):
            notes.append(f"These true values differ between replications: {listing(drawn)}.")
        if len(unknown := self.table.query("truth.isna() and lower.notna()")["label"].unique()):
            notes.append(
                f"With no true value, power is how often 0 is left out: {listing(unknown)}."
            )
        return "\n\n".join(
            ["\n".join(heading + tally(self.fits)), shown.to_string(), "\n".join(notes)]
        )

    __repr__ = __str__


def with_error(value: float, error: float) -> str:
    """Both to the second figure of the error."""
    if np.isnan(value):
        return ""
    if not 0 < error < np.inf:
        return f"{value:.3g}"
    decimals = max(1 - int(np.floor(np.log10(error))), 0)
    style = f".{decimals}f" if decimals < 8 and error < 1e8 else ".3g"
    return f"{value:{style}} ({error:{style}})"


def _estimates(fits: list[Record]) -> pd.DataFrame:
    """A failed fit takes the labels that its model has elsewhere, in its setting if it can."""
    seen: dict[object, dict[str, None]] = {}
    for fit in (fit for fit in fits if "labels" in fit):
        for key in ((fit["setting"], fit["model"]), fit["model"], None):
            seen.setdefault(key, {}).update(dict.fromkeys(fit["labels"]))
    rows = []
    for fit in fits:
        usual = seen.get((fit["setting"], fit["model"])) or seen.get(fit["model"]) or seen.get(None)
        labels = fit.get("labels") or usual or [""]
        estimates = fit.get("estimates") or [[np.nan] * len(ESTIMATES)] * len(labels)
        keys = [fit[key] for key in _KEYS]
        rows += [[*keys, x, *y, fit["status"]] for x, y in zip(labels, estimates, strict=True)]
    return pd.DataFrame(rows, columns=[*_KEYS, "label", *ESTIMATES, "status"])


def _as_cell(value: Any) -> Any:
    """A value that a table can group by."""
    return value if pd.api.types.is_scalar(value) else getattr(value, "__name__", str(value))


def picked(kind: str, names: str | Sequence[str] | None, known: Sequence[str]) -> list[str]:
    picked = one_or_several(names or known)
    for name in picked:
        choose(kind, name, list(known))
    return picked
