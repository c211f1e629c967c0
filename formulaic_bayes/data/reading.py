"""Files and other libraries' tables to a pandas frame."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.delimited import read_delimited
from formulaic_bayes.data.formats import READERS, from_arrow
from formulaic_bayes.errors import DataError, Error, UsageError, listing

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", "")


@dataclass(frozen=True)
class Source:
    """A table as read. `lines` gives each row's line in its file, for error messages."""

    frame: pd.DataFrame
    lines: np.ndarray | None = None


def read(data: Any) -> Source:
    lines = None
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, str | os.PathLike):
        frame, lines = _from_file(os.fsdecode(data))
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame({name: _column(values) for name, values in data.items()})
        except (TypeError, ValueError) as error:
            remedy = "Give each name a list or array, all of one length."
            raise DataError(f"The dict is not a table: {error}.", remedy=remedy) from None
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        frame = from_arrow(data)
    else:
        remedy = "Pass a file's path, a pandas, Polars or Arrow table, or a dict of columns."
        raise UsageError(f"Data of type `{type(data).__name__}` is not a table.", remedy=remedy)
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    return Source(frame, lines)


def _column(values: Any) -> Any:
    """pandas would make floats of whole numbers with a gap, and so merge large IDs."""
    whole = isinstance(values, list) and pd.api.types.infer_dtype(values) == "integer"
    return pd.array(values) if whole and None in values else values


def _from_file(name: str) -> tuple[pd.DataFrame, np.ndarray | None]:
    if "://" in name:
        raise DataError(f"`{name}` is a URL.", remedy="Download the file, and pass its path.")
    try:
        path = Path(name).expanduser()
        if path.is_dir():
            raise DataError(f"`{name}` is a folder.", remedy="Name the data file inside it.")
        if not path.exists():
            remedy = f"Check the path. The working folder is `{Path.cwd()}`."
            raise DataError(f"There is no file `{name}`.", remedy=remedy)
        suffix = path.suffix.lower()
        if suffix not in (*_TEXT_SUFFIXES, *READERS):
            remedy = f"Save it as one of: {listing(filter(None, (*_TEXT_SUFFIXES, *READERS)))}."
            raise DataError(f"`{name}` is not a type of file that can be read.", remedy=remedy)
        frame, lines = READERS.get(suffix, read_delimited)(path)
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
