"""Excel, Parquet, SPSS, Stata and R files, each through its own library."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataReader

from formulaic_bayes.data.cells import decimal_mark, typed
from formulaic_bayes.data.labelled import labelled
from formulaic_bayes.data.r_objects import CONSTRUCTORS
from formulaic_bayes.data.sheets import SAMPLE_ROWS, find_header, is_blank, named
from formulaic_bayes.errors import DataError, listing


def from_arrow(table: Any) -> pd.DataFrame:
    arrow = _library("pyarrow", "parquet", "Parquet, Arrow and Polars tables")
    # As floats, large IDs in a column with gaps would merge.
    return arrow.table(table).to_pandas(integer_object_nulls=True, date_as_object=False)


def _parquet(path: Path) -> tuple[pd.DataFrame, None]:
    parquet = _library("pyarrow.parquet", "parquet", "Parquet files")
    with path.open("rb") as file:
        frame = from_arrow(parquet.read_table(file))
    kept = [name for name in frame.index.names if name and name not in frame]
    return frame.reset_index(kept).reset_index(drop=True), None


def _excel(path: Path) -> tuple[pd.DataFrame, np.ndarray | None]:
    openpyxl = _library("openpyxl", "excel", "Excel files")
    sheets = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record the wrong size.
            rows = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
            if filled := {line: row for line, row in enumerate(rows, 1) if not is_blank(row)}:
                columns = zip_longest(*filled.values(), fillvalue="")
                cells = pd.DataFrame(dict(enumerate(columns)), index=list(filled))
                sheets[sheet.title] = cells.loc[:, (cells != "").any()]
    cells = _only_table(sheets, path, "Save the sheet that you want as a file of its own.")
    if cells.empty:
        return cells, None
    sample = cells.head(SAMPLE_ROWS).to_numpy().tolist()
    header, decimal = find_header(sample), decimal_mark(sample)
    lines, body = cells.index.to_numpy()[header + 1 :], cells[header + 1 :].reset_index(drop=True)
    return named(
        sample[header], [typed(body[place], decimal) for place in body], lines, path
    ), lines


def _spss(path: Path) -> tuple[pd.DataFrame, None]:
    pyreadstat = _library("pyreadstat", "spss", "SPSS files")
    frame, details = pyreadstat.read_sav(path, dates_as_pandas_datetime=True)
    # Only a reading that keeps the user's missing values says which codes they are.
    ranges = pyreadstat.read_sav(path, metadataonly=True, user_missing=True)[1].missing_ranges
    for name, labels in details.variable_value_labels.items():
        missing = [(each["lo"], each["hi"]) for each in ranges.get(name, ())]
        frame[name] = labelled(frame[name], labels, missing)
    return frame, None


def _stata(path: Path) -> tuple[pd.DataFrame, None]:
    """pandas' own labelling loses unused categories, and refuses two codes with one label."""
    with path.open("rb") as file, StataReader(file, convert_categoricals=False) as reader:
        frame, label_sets = reader.read(), reader.value_labels()
        for name, label_set in zip(frame, reader._lbllist, strict=True):
            if label_set in label_sets:
                frame[name] = labelled(frame[name], label_sets[label_set])
    return frame, None


def _r(path: Path) -> tuple[pd.DataFrame, None]:
    rdata = _library("rdata", "r", "R files")
    # It warns of each class that has no constructor, such as a tibble's, and tries the next.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parsed = rdata.parser.parse_file(path, extension=path.suffix.lower())
        found = rdata.conversion.convert(
            parsed, CONSTRUCTORS, default_encoding=parsed.extra.encoding or "utf-8"
        )
    objects = found if isinstance(found, dict) else {path.name: found}
    frames = {name: each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        remedy = "In R, save one with `saveRDS(as.data.frame(x), file)`."
        raise DataError(f"`{path}` holds no data frame.", remedy=remedy)
    return _only_table(frames, path, "In R, save the one that you want with `saveRDS()`."), None


def _only_table(found: dict[str, pd.DataFrame], path: Path, remedy: str) -> pd.DataFrame:
    """Notes and vectors beside a table are passed over."""
    tables = {name: frame for name, frame in found.items() if min(frame.shape) > 1} or found
    if len(tables) > 1:
        raise DataError(f"`{path}` holds several tables: {listing(tables)}.", remedy=remedy)
    return next(iter(tables.values()), pd.DataFrame())


def _library(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        remedy = f'In your clone of formulaic_bayes, run `pip install ".[{extra}]"`.'
        raise DataError(f"Reading {purpose} needs the `{extra}` extra.", remedy=remedy) from None


READERS: dict[str, Callable[[Path], tuple[pd.DataFrame, np.ndarray | None]]] = {
    ".xlsx": _excel,
    ".parquet": _parquet,
    ".sav": _spss,
    ".dta": _stata,
    ".rds": _r,
    ".rdata": _r,
    ".rda": _r,
}
