"""Which rows can be used: by the model, and by each of its responses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, counted, listing, warn
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Need, OwnRows, is_complete


def complete_rows(
    table: Table, required: Iterable[Name], whose: str = ""
) -> tuple[np.ndarray, str]:
    """The rows with no gap in a required column, and a count by column of the gaps in the rest."""
    names = list(dict.fromkeys(required))
    kept = np.flatnonzero(is_complete(table, names))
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


def needed_by_all(
    table: Table, shared: Sequence[tuple[Name, Need]], responses: Sequence[OwnRows]
) -> list[tuple[Name, Need]]:
    """The `shared` columns, and those of responses whose runs are kept or dropped whole."""
    needed = [*shared, *(x for each in responses if each.sequencing for x in each.required)]
    for sequencing in filter(None, (each.sequencing for each in responses)):
        sequencing.refuse_broken_runs(table, (name for name, _ in needed))
    return needed


def choose_rows(
    table: Table, shared: Sequence[tuple[Name, Need]], responses: Sequence[OwnRows]
) -> tuple[np.ndarray, str]:
    """The rows to fit, and a sentence that accounts for the rest. Marks each response's as `used`.

    Every row needs the `shared` columns, and some response's own.
    """
    required = needed_by_all(table, shared, responses)
    rows, dropped = complete_rows(table, (name for name, _ in required))
    table, facts, used = table.take(rows), [dropped], []
    for each in responses:
        whose = each.response if len(responses) > 1 else ""
        complete, dropped = complete_rows(table, each.columns(), whose)
        used.append(each.counting(table))
        facts.append(dropped)
        if weightless := len(complete) - int(used[-1].sum()):
            facts.append(f"{counted(weightless, 'row')} of weight 0{whose and f' for `{whose}`'}")
        if weightless == len(complete):
            cause = f"The weights of `{each.response}` are always zero."
            raise DataError(cause, each.columns()[0].span, "Check the column.")
    kept = np.any(used, axis=0)
    for each, own in zip(responses, used, strict=True):
        each.used, each.counts = own[kept], 1.0 * own[kept]
    account = "; ".join(filter(None, [f"{counted(int(kept.sum()), 'row')} used", *facts]))
    return rows[kept], f"{account}."
