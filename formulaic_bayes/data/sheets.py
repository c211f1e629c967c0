"""Where the table lies among the rows of a text file or a spreadsheet."""

from __future__ import annotations

import re
from itertools import takewhile
from pathlib import Path
from statistics import median_high

import numpy as np
import pandas as pd

from formulaic_bayes.errors import DataError

SAMPLE_ROWS = 200
_NUMBERS = re.compile(r"[-+.]?\d[-+\d.,;:/eE ]*")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def is_number(cell: str) -> bool:
    """Loosely: lists and dates count, since they too are values and not names."""
    return bool(_NUMBERS.fullmatch(cell.strip()))


def find_header(rows: list[list[str]]) -> int:
    """Which of these non-blank rows names the columns: the fullest one above the values."""
    # The first cell says nothing: a title fills it, and R's row names leave it empty.
    filled = [sum(bool(cell.strip()) for cell in row[1:]) for row in rows]
    usual = median_high(filled)
    wide = [index for index, count in enumerate(filled) if count > usual / 2]
    words = takewhile(lambda index: not any(map(is_number, rows[index])), wide[:3])
    below_titles = next((index for index, count in enumerate(filled) if count), 0)
    return max(words, key=lambda index: min(filled[index], usual or 1), default=below_titles)


def named(
    header: list[str], columns: list[pd.Series], lines: np.ndarray, path: Path
) -> pd.DataFrame:
    """The columns under their names, less the unnamed ones that are empty or count the rows."""
    kept = []
    for place, (name, column) in enumerate(zip(map(str.strip, header), columns, strict=True)):
        if not name and (column.isna().all() or (place == 0 and _counts_rows(column))):
            continue
        kept.append(column.rename(name or (f"column_{place + 1}" if place else "rownames")))
    frame = pd.concat(kept, axis="columns") if kept else pd.DataFrame()
    if len(frame) > 2 and _ends_in_totals(frame):
        cause = f"Line {lines[-1]} of `{path}` holds totals of the rows above it."
        raise DataError(cause, remedy="Delete that row, so that it is not fitted as data.")
    return frame


def _counts_rows(column: pd.Series) -> bool:
    return column.dtype.kind == "i" and column[0] in (0, 1) and (np.diff(column) == 1).all()


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    if not any(_TOTAL.fullmatch(str(cell)) for cell in frame.iloc[-1]):
        return False
    numbers = frame.select_dtypes("number").astype(float)
    last = numbers.iloc[-1]
    return bool((np.isclose(numbers[:-1].sum(), last, rtol=1e-3) & (last != 0)).any())
