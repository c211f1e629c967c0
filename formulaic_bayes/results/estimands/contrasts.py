"""Groups of subjects, compared on a pooled parameter."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from formulaic_bayes.data.levels import Coded, label
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.terms.builder import Pooled
from formulaic_bayes.validation import choose

_SHARED_PRIOR = (
    "These groups share one prior, which pulls them together: Valton, Wise and Robinson (2020) "
    "found that this understates group differences. `pool({unit}, by={by})` gives each its own."
)
_OF_THE_SAMPLE = (
    "`difference` and `d` describe these subjects, so their intervals leave out who happened to "
    "be recruited."
)


def pooled_parameters(fit: Fitted) -> dict[str, Pooled]:
    if not fit.model.bound.pools:
        remedy = "Add a term such as `pool(subject, by=group)`."
        raise UsageError("This model pools no parameter over subjects.", remedy=remedy)
    return {each.parameter: each for each in fit.model.bound.pools}


class Subjects:
    """A pooled parameter's `values`, chains by draws by subjects, and the subjects' `groups`."""

    def __init__(self, fit: Fitted, parameter: str, by: str | None) -> None:
        pools = pooled_parameters(fit)
        choose("parameter", parameter, list(pools))
        self.pooled, grid = pools[parameter], pools[parameter].grid
        self.values = fit.posterior.values[self.pooled.node]
        own = grid.options.by.name if grid.options.by else None
        self.by = own if by is None else by
        self.has_own_populations = own is not None and own == self.by
        codes = np.zeros(self.values.shape[-1], dtype=np.int32)
        if self.by is None:
            self.groups = Coded(codes, ("all",))
            return
        table = fit.model.bound.rows_placed_by(grid)
        column = table.column_named(self.by)
        by_row, subject = Coded.of(column), grid(table)["index"]
        codes[subject] = by_row.codes
        table.refuse(
            (by_row.codes < 0) | (by_row.codes != codes[subject]),
            column,
            f"`{self.by}` must have one value for each `{grid.layout.name}`",
            None,
            f"For a condition within subjects, write `{parameter} ~ {self.by}` instead.",
        )
        self.groups = Coded(codes, by_row.labels)

    def within(self, group: str) -> np.ndarray:
        return self.values[..., self.groups.codes == self.groups.labels.index(group)]


def contrast(
    fit: Fitted, parameter: str, by: str | None = None, *, reference: Any = None, prob: float = 0.95
) -> Estimates:
    """Compare subjects' values of a pooled parameter between each pair of groups.

    `difference` is in their means, and `d` is Cohen's d, both within each draw. `d_of_means`
    is Cohen's d of the subjects' posterior means, as papers report it. Where each group has
    its own population, `population` is the difference in the populations' means.
    """
    subjects = Subjects(fit, parameter, by)
    groups = subjects.groups.labels
    if len(groups) < 2:
        remedy = 'Give `by=` a column with two or more groups, as in `by="group"`.'
        raise UsageError("There are no groups to compare.", remedy=remedy)
    pairs = list(combinations(groups, 2))
    if reference is not None:
        choose("reference", label(reference), groups)
        pairs = [(group, label(reference)) for group in groups if group != label(reference)]
    rows = {}
    for pair in pairs:
        first, second = map(subjects.within, pair)
        if first.shape[-1] + second.shape[-1] < 3:
            cause = f"Cohen's d needs three subjects, and {listing(pair)} have one each."
            raise DataError(cause, remedy=f"Compare their `{parameter}.value` with `hypothesis`.")
        name = " - ".join(pair)
        rows[f"difference[{name}]"] = first.mean(axis=-1) - second.mean(axis=-1)
        rows[f"d[{name}]"] = cohens_d(first, second)
        of_means = cohens_d(first.mean(axis=(0, 1)), second.mean(axis=(0, 1)))
        rows[f"d_of_means[{name}]"] = np.full(fit.posterior.shape, of_means)
        if subjects.has_own_populations:
            above, below = (fit.draws(f"{parameter}.mean[{group}]").to_numpy() for group in pair)
            rows[f"population[{name}]"] = above - below
    notes = [_OF_THE_SAMPLE + " `population` includes it." * subjects.has_own_populations]
    is_covariate = any(name.name == subjects.by for name in subjects.pooled.covariates)
    if not subjects.has_own_populations and not is_covariate:
        notes.append(_SHARED_PRIOR.format(unit=subjects.pooled.grid.layout.name, by=subjects.by))
    return Estimates.of(np.array(list(rows.values())), list(rows), prob, notes)


def cohens_d(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference in means over the pooled sd, along the last axis."""
    squares = sum(group.var(axis=-1) * group.shape[-1] for group in (first, second))
    pooled_sd = np.sqrt(squares / (first.shape[-1] + second.shape[-1] - 2))
    return (first.mean(axis=-1) - second.mean(axis=-1)) / pooled_sd
