"""Files and other libraries' tables to a pandas frame."""

from __future__ import annotations

import codecs
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import formats
from formulaic_bayes.data.delimited import read_delimited, text_suffix
from formulaic_bayes.data.precision import in_double_precision
from formulaic_bayes.data.sheets import Request
from formulaic_bayes.data.totals import summary_row
from formulaic_bayes.errors import DataError, Error, UsageError, listing

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", "")
_WITH_SHEETS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), formats.read_workbook),
    **dict.fromkeys((".rds", ".rdata", ".rda"), formats.read_r),
}
_READERS = {
    **_WITH_SHEETS,
    ".parquet": formats.read_parquet,
    ".dta": formats.read_stata,
    **dict.fromkeys((".sav", ".zsav"), formats.read_spss),
    **dict.fromkeys((".sas7bdat", ".xpt"), formats.read_sas),
}


@dataclass(frozen=True)
class Source:
    """A table as read. `lines` gives each row's line in its file, for error messages."""

    frame: pd.DataFrame
    lines: np.ndarray | None = None


def read(
    data: Any,
    sheet: str | int | None = None,
    encoding: str | None = None,
    wanted: Collection[str] = (),
) -> Source:
    """`wanted` has the names in the formula, which may tell the data's sheet from the others."""
    lines, is_file = None, isinstance(data, str | os.PathLike)
    if sheet is not None and not (is_file and Path(data).suffix.lower() in _WITH_SHEETS):
        raise UsageError("Only workbooks and R files have sheets.", remedy="Leave `sheet` out.")
    if isinstance(data, pd.DataFrame):
        frame = data
    elif is_file:
        frame, lines = _from_file(os.fsdecode(data), Request(sheet, encoding, wanted))
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame({name: _column(values) for name, values in data.items()})
        except (TypeError, ValueError) as error:
            remedy = "Give each name a list or array, all of one length."
            raise DataError(f"The dict is not a table: {error}.", remedy=remedy) from None
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        frame = formats.from_arrow(data)
    else:
        remedy = "Pass a file's path, a pandas, Polars or Arrow table, or a dict of columns."
        raise UsageError(f"Data of type `{type(data).__name__}` is not a table.", remedy=remedy)
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    if Convention.VALUES_AS_WRITTEN.in_force:
        frame = _as_written(frame)
    if Convention.STRICT_INPUT.in_force and (found := summary_row(frame)):
        row, sign = found
        place = f"Row {frame.index[row]}" if lines is None else f"Line {lines[row]}"
        raise DataError(
            f"{place} of {f'`{data}`' if is_file else 'the table'} holds totals or another "
            f"summary: {sign}.",
            remedy="Delete that row, and any like it. If it is data, move it to the middle of the "
            "table, or change its label.",
        )
    return Source(frame, lines)


def _as_written(frame: pd.DataFrame) -> pd.DataFrame:
    mended = frame
    for place, (_, column) in enumerate(frame.items()):
        values = column
        if isinstance(column.dtype, pd.ArrowDtype) and hasattr(
            column.dtype.pyarrow_dtype, "ordered"
        ):
            values = formats.from_arrow({"values": column.array})["values"].set_axis(column.index)
        if (values := in_double_precision(values)) is not column:
            mended = frame.copy(deep=False) if mended is frame else mended
            mended.isetitem(place, values.array)
    return mended


def _column(values: Any) -> Any:
    """pandas would make floats of whole numbers with a gap, and so merge large IDs."""
    whole = isinstance(values, list) and pd.api.types.infer_dtype(values) == "integer"
    return pd.array(values) if whole and None in values else values


def _from_file(name: str, request: Request) -> tuple[pd.DataFrame, np.ndarray | None]:
    if "://" in name:
        raise DataError(f"`{name}` is a URL.", remedy="Download the file, and pass its path.")
    try:
        codecs.lookup(request.encoding or "utf-8")
    except (LookupError, TypeError):
        remedy = "Give one of Python's, such as cp1252, mac_roman, shift_jis or utf-16."
        raise UsageError(f"There is no encoding `{request.encoding}`.", remedy=remedy) from None
    try:
        path = Path(name).expanduser()
        if path.is_dir():
            raise DataError(f"`{name}` is a folder.", remedy="Name the data file inside it.")
        if not path.exists():
            remedy = f"Check the path. The working folder is `{Path.cwd()}`."
            raise DataError(f"There is no file `{name}`.", remedy=remedy)
        suffix = path.suffix.lower()
        if suffix not in _READERS and text_suffix(path) not in _TEXT_SUFFIXES:
            remedy = f"Save it as one of: {listing(filter(None, (*_TEXT_SUFFIXES, *_READERS)))}."
            raise DataError(f"`{name}` is not a type of file that can be read.", remedy=remedy)
        frame, lines = _READERS.get(suffix, read_delimited)(path, request)
    except (Error, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        remedy = "Check that it opens in the program that wrote it, and save the table alone."
        cause = f"`{name}` cannot be read: {str(error) or 'it holds something unexpected.'}"
        raise DataError(cause, remedy=remedy) from error
    if frame.empty:
        remedy = "It needs a row of column names, and at least one row of values."
        raise DataError(f"`{name}` has no rows of data.", remedy=remedy)
    return frame, lines
