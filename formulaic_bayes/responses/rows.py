"""Which rows can be used: by the model, and by each of its responses."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, counted, listing, warn
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Need


@dataclass(frozen=True)
class OwnRows:
    """The rows that have all of one response's columns and, if `weights` is given, some weight."""

    response: str
    required: tuple[tuple[Name, Need], ...]
    weights: Callable[[Table], np.ndarray] | None = None

    def columns(self, needs: Collection[Need] = tuple(Need)) -> list[Name]:
        return [name for name, need in self.required if need in needs]

    def __call__(self, table: Table, needs: Collection[Need] = tuple(Need)) -> np.ndarray:
        """A table that lacks one of the columns has no such rows."""
        if not all(name.name in table for name in self.columns(needs)):
            return np.zeros(len(table), dtype=bool)
        return _is_complete(table, self.columns(needs))

    def counting(self, table: Table) -> np.ndarray:
        found = self(table)
        if self.weights and found.any():
            found[found] = self.weights(table.take(np.flatnonzero(found))) > 0
        return found


def complete_rows(
    table: Table, required: Iterable[Name], whose: str = ""
) -> tuple[np.ndarray, str]:
    """The rows with no gap in a required column, and a count by column of the gaps in the rest."""
    names = list(dict.fromkeys(required))
    kept = np.flatnonzero(_is_complete(table, names))
    if not len(table):
        raise DataError(f"There are no rows in {table.title}.", remedy="Check any filter.")
    if len(kept) == len(table):
        return kept, ""
    gaps = {name.name: table.column(name).isna().sum() for name in names}
    counts = listing(f"{name}: {count:,}" for name, count in gaps.items() if count)
    if not len(kept):
        cause = f"Every row of {table.title} has a missing value ({counts})."
        raise DataError(cause, remedy="Fill the gaps in, or leave those columns out.")
    lost = counted(len(table) - len(kept), "row")
    dropped = f"{lost} dropped{f' from `{whose}`' if whose else ''} for missing values ({counts})"
    warn(f"{dropped}; {len(kept):,} remain.", DataWarning)
    return kept, dropped


def choose_rows(
    table: Table, shared: Iterable[Name], responses: Sequence[OwnRows], keep_empty: bool = False
) -> tuple[np.ndarray, dict[str, np.ndarray], str]:
    """The rows to fit, each response's among those, and a sentence that accounts for the rest.

    Every row needs the `shared` columns. With `keep_empty`, it need not have any response.
    """
    rows, dropped = complete_rows(table, shared)
    table, facts, used = table.take(rows), [dropped], {}
    for each in responses:
        whose = each.response if keep_empty or len(responses) > 1 else ""
        complete, dropped = complete_rows(table, each.columns(), whose)
        used[each.response] = each.counting(table)
        facts.append(dropped)
        if weightless := len(complete) - int(used[each.response].sum()):
            facts.append(f"{counted(weightless, 'row')} of weight 0{whose and f' for `{whose}`'}")
        if weightless == len(complete):
            cause = f"The weights of `{each.response}` are always zero."
            raise DataError(cause, each.columns()[0].span, "Check the column.")
    kept = np.any([np.full(len(rows), keep_empty or not used), *used.values()], axis=0)
    account = "; ".join(filter(None, [f"{counted(int(kept.sum()), 'row')} used", *facts]))
    return rows[kept], {name: own[kept] for name, own in used.items()}, f"{account}."


def _is_complete(table: Table, names: Iterable[Name]) -> np.ndarray:
    present = (table.column(name).notna().to_numpy() for name in dict.fromkeys(names))
    return np.all([np.ones(len(table), dtype=bool), *present], axis=0)
