"""A column of text as numbers, booleans or dates, where every cell agrees on one reading."""

from __future__ import annotations

import re
import unicodedata
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

MISSING = ("", "NA", ".", "NaN", "#N/A")
# Among other words these are levels. `None` is never missing: among counts it may mean zero.
_MISSING_AMONG_VALUES = ("n/a", "na", "nan", "null", "<na>")
_AS_ASCII = str.maketrans("−－＋．０１２３４５６７８９", "--+.0123456789")
# `1.234` or `1,234`: a decimal in one country and a thousand in another.
_THOUSAND_OR_DECIMAL = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d")
# pandas would also take a list of members, such as `10 13 2024`, for a date.
_YEAR_LAST = re.compile(r"(?i)(\d\d?[-/.]\d\d?[-/.]|\d\d?[- ][a-z]+[- ]|[a-z]+ \d\d?, )\d{4}\b")


def decimal_mark(rows: list[list[str]], separator: str | None = None) -> str:
    cells = {cell.strip() for row in rows for cell in row}
    points = (cell for cell in cells if re.fullmatch(r"-?\d*\.\d+", cell))
    if separator == "," or not all(re.fullmatch(_THOUSAND_OR_DECIMAL, cell) for cell in points):
        return "."
    # Semicolons go with decimal commas. Elsewhere `1,2` may be a list, but `-1,2` or `1,05` not.
    proof = r"-?\d+,\d+" if separator == ";" else r"(-\d+|0),\d+|\d+,0\d?"
    return "," if any(re.fullmatch(proof, cell) for cell in cells) else "."


def typed(column: pd.Series, decimal: str = ".") -> pd.Series:
    """Each distinct cell is looked at once, which keeps long columns quick."""
    codes, distinct = pd.factorize(column)
    cells = [unicodedata.normalize("NFC", cell.strip()) for cell in distinct.tolist()]
    text = pd.Series(cells, dtype="str")
    text = text[~text.isin(MISSING)]
    values = text[~text.str.lower().isin(_MISSING_AMONG_VALUES)]
    if text.empty:
        return pd.Series(np.nan, index=column.index)
    readings = (_numbers(values, decimal), _booleans(values), _dates(values)) if len(values) else ()
    result = next((reading for reading in readings if reading is not None), text)
    if result.dtype.kind in "ib" and not np.isin(codes, result.index).all():
        exact = result.dtype.kind == "i" and result.abs().max() >= 2**53
        result = result.astype("boolean" if result.dtype == bool else "Int64" if exact else float)
    return result.reindex(codes).set_axis(column.index)


def _numbers(text: pd.Series, decimal: str) -> pd.Series | None:
    if not re.match(r"[-+−.,－＋．]*(\d|inf)", text.iloc[0], re.IGNORECASE):
        return None
    text = text.str.translate(_AS_ASCII)
    for point, group in ((".", "[, \xa0\u202f]"), (",", "[. \xa0\u202f]")):
        # Only a decimal mark in the same cell tells `1,234` from a list of two members.
        grouped = rf"[+-]?[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
        if text.str.fullmatch(rf"{grouped}[{point}][0-9]+").any():
            if text.str.fullmatch(rf"(?:{grouped}|[+-]?[0-9]+)(?:[{point}][0-9]+)?").all():
                return pd.to_numeric(text.str.replace(group, "", regex=True).str.replace(",", "."))
            return None
    if decimal == ",":
        pointed = text[text.str.contains(".", regex=False)]
        if len(pointed) and pointed.str.fullmatch(_THOUSAND_OR_DECIMAL).all():
            return None
        text = text if len(pointed) else text.str.replace(",", ".")
    try:
        numbers = pd.to_numeric(text)
    except ValueError:
        return None
    # Among whole numbers, leading zeros or more digits than an integer holds mark an ID.
    is_id = numbers.dtype != np.int64 or text.str.match("0[0-9]").any()
    return None if is_id and text.str.fullmatch("[+-]?[0-9]+").all() else numbers


def _booleans(text: pd.Series) -> pd.Series | None:
    words = text.str.lower()
    return words == "true" if words.isin(("true", "false")).all() else None


def _dates(text: pd.Series) -> pd.Series | None:
    """Every cell is spelt as the first is, and the column must settle which part is the day."""
    first, spellings = text.iloc[0].title(), {"ISO8601"}
    if _YEAR_LAST.match(first):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            guesses = {guess_datetime_format(first, dayfirst) for dayfirst in (False, True)}
        # `May` is a month's whole name, and its short one too.
        spellings = {x.replace("%B", month) for x in guesses if x for month in ("%B", "%b")}
    elif not _YEAR_FIRST.match(first):
        return None
    readings = []
    for spelling in spellings:
        with suppress(ValueError):
            readings.append(pd.to_datetime(text, format=spelling))
    agreed = readings and all(reading.equals(readings[0]) for reading in readings)
    return readings[0] if agreed else None
