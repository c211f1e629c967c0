"""A table as the user asks for it: its sheet, its encoding, and its codes for missing values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.cells import typed
from formulaic_bayes.data.levels import label, spelling
from formulaic_bayes.data.table import Table


def read_table(
    data: Any, *, sheet: str | int | None = None, encoding: str | None = None, missing: Any = ()
) -> pd.DataFrame:
    """A file, or any other table, as the frame that a model would see.

    `sheet` is a workbook's sheet or an R file's data frame, by name or by place from 0. `encoding`
    is that of a file that is not UTF-8. `missing` has the values, codes or labels that stand for
    missing values: a list for all the columns, or a dict of lists by column.
    """
    return emptied(Table.read(data, sheet=sheet, encoding=encoding), missing).frame


def emptied(table: Table, missing: Any) -> Table:
    frame = table.frame.copy(deep=False)
    if isinstance(missing, Mapping):
        missing = {table.column_named(name).name: codes for name, codes in missing.items()}
    for place, (name, column) in enumerate(table.frame.items()):
        codes = missing.get(name, ()) if isinstance(missing, Mapping) else missing
        if len(codes := list(codes) if pd.api.types.is_list_like(codes) else [codes]):
            frame.isetitem(place, _without(column, {spelling(label(x)) for x in codes}).array)
    return replace(table, frame=frame)


def _without(column: pd.Series, codes: set[str]) -> pd.Series:
    def is_code(value: Any) -> bool:
        return any(spelling(label(x)) in codes for x in (value, getattr(value, "code", value)))

    if isinstance(column.dtype, pd.CategoricalDtype):
        kept = column.cat.categories[[not is_code(x) for x in column.cat.categories]]
        return column.cat.set_categories(kept)
    if column.dtype.kind in "iuf":
        found = column.isin(pd.to_numeric(pd.Series(list(codes)), errors="coerce").dropna())
        # As floats, large IDs would merge.
        is_exact = column.dtype.kind in "iu" and found.any() and np.abs(column).max() >= 2**53
        return (column.convert_dtypes() if is_exact else column).mask(found)
    if column.dtype != "str":
        return column.mask(column.map(is_code).astype(bool))
    found = column.isin(list(filter(is_code, column.dropna().unique())))
    # A word among numbers made the whole column text.
    return typed(column.mask(found)) if found.any() else column
