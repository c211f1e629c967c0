"""Which rows can be used."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, counted, listing, warn
from formulaic_bayes.syntax.nodes import Name


def complete_rows(table: Table, required: Iterable[Name]) -> tuple[np.ndarray, str]:
    """The rows with no gap in a required column, and a count by column of the gaps in the rest."""
    gaps = {name.name: table.column(name).isna().to_numpy() for name in dict.fromkeys(required)}
    if not len(table):
        raise DataError(f"There are no rows in {table.title}.", remedy="Check any filter.")
    kept = np.flatnonzero(~np.any([np.zeros(len(table), dtype=bool), *gaps.values()], axis=0))
    if len(kept) == len(table):
        return kept, ""
    counts = listing(f"{name}: {gap.sum():,}" for name, gap in gaps.items() if gap.any())
    if not len(kept):
        cause = f"Every row of {table.title} has a missing value ({counts})."
        raise DataError(cause, remedy="Fill the gaps in, or leave those columns out.")
    dropped = f"{counted(len(table) - len(kept), 'row')} dropped for missing values ({counts})"
    warn(f"{dropped}; {len(kept):,} remain.", DataWarning)
    return kept, dropped
