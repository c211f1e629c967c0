"""Workbooks, and Parquet, SPSS, Stata, SAS and R files, each through its own library."""

from __future__ import annotations

import importlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataReader

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.cells import decimal_mark, typed
from formulaic_bayes.data.labelled import labelled
from formulaic_bayes.data.levels import label
from formulaic_bayes.data.precision import in_double_precision
from formulaic_bayes.data.r_objects import CONSTRUCTORS
from formulaic_bayes.data.sheets import SAMPLE_ROWS, Request, find_header, is_blank, named
from formulaic_bayes.errors import DataError


def read_workbook(path: Path, request: Request) -> tuple[pd.DataFrame, np.ndarray | None]:
    calamine = library("python_calamine", "excel", "workbooks")
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        found = [x for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
        hidden = {x.name for x in found if x.visible != calamine.SheetVisibleEnum.Visible}
        loaded = (book.get_sheet_by_name(x.name, load_merged_cells=False) for x in found)
        sheets = {each.name: _from_header_down(each) for each in loaded}
    cells = request.choose(sheets, path, hidden)
    if cells.empty:
        return cells, None
    decimal = decimal_mark(cells.head(SAMPLE_ROWS).to_numpy().tolist())
    columns = [typed(each, decimal) for _, each in cells.reset_index(drop=True).items()]
    return named(list(cells.columns), columns), cells.index.to_numpy()


def _from_header_down(sheet: Any) -> pd.DataFrame:
    """A sheet's cells under their headings, by line."""
    rows = (list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False))
    if not (filled := {line: row for line, row in enumerate(rows, 1) if not is_blank(row)}):
        return pd.DataFrame()
    cells = pd.DataFrame(filled.values(), index=list(filled))
    cells = cells.loc[:, (cells != "").any()]
    header = find_header(cells.head(SAMPLE_ROWS).to_numpy().tolist())
    return cells.iloc[header + 1 :].set_axis(cells.iloc[header].tolist(), axis="columns")


def _text(cell: Any) -> str:
    """Excel keeps whole numbers as floats."""
    return label(cell) if isinstance(cell, float) and abs(cell) < 2**53 else str(cell)


def from_arrow(table: Any) -> pd.DataFrame:
    arrow = library("pyarrow", "parquet", "Parquet, Arrow and Polars tables")
    table = arrow.table(table)
    # As floats, large IDs in a column with gaps would merge.
    frame = table.to_pandas(integer_object_nulls=True, date_as_object=False)
    if not Convention.VALUES_AS_WRITTEN.in_force or b"r" in (table.schema.metadata or {}):
        return frame
    # Only pandas and R give unordered categories an order; the others list them as they appear.
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    declared = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    for place, (name, column) in enumerate(frame.items()):
        if column.dtype == "category" and not column.cat.ordered and str(name) not in declared:
            places = column.cat.codes.to_numpy(int)
            frame.isetitem(place, column.cat.categories.array.take(places, allow_fill=True))
    return frame


def read_parquet(path: Path, _: Request) -> tuple[pd.DataFrame, None]:
    parquet = library("pyarrow.parquet", "parquet", "Parquet files")
    with path.open("rb") as file:
        frame = from_arrow(parquet.read_table(file))
    kept = [name for name in frame.index.names if name and name not in frame]
    return frame.reset_index(kept).reset_index(drop=True), None


def read_spss(path: Path, request: Request) -> tuple[pd.DataFrame, None]:
    read = library("pyreadstat", "spss", "SPSS files").read_sav
    frame, details = read(path, dates_as_pandas_datetime=True, encoding=request.encoding)
    # Only a reading that keeps the user's missing values says which codes they are.
    declared = read(path, metadataonly=True, user_missing=True, encoding=request.encoding)[1]
    for name, labels in details.variable_value_labels.items():
        missing = [(each["lo"], each["hi"]) for each in declared.missing_ranges.get(name, ())]
        frame[name] = labelled(frame[name], labels, missing)
    return frame, None


def read_sas(path: Path, request: Request) -> tuple[pd.DataFrame, None]:
    pyreadstat = library("pyreadstat", "sas", "SAS files")
    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    return read(path, dates_as_pandas_datetime=True, encoding=request.encoding)[0], None


def read_stata(path: Path, _: Request) -> tuple[pd.DataFrame, None]:
    """pandas' own labelling loses unused categories, and refuses two codes with one label."""
    with path.open("rb") as file, StataReader(file, convert_categoricals=False) as reader:
        frame, label_sets = reader.read(), reader.value_labels()
        for name, label_set in zip(frame, reader._lbllist, strict=True):
            if label_set in label_sets:
                frame[name] = labelled(in_double_precision(frame[name]), label_sets[label_set])
    return frame, None


def read_r(path: Path, request: Request) -> tuple[pd.DataFrame, None]:
    rdata = library("rdata", "r", "R files")
    # It warns of each class that has no constructor, such as a tibble's, and tries the next.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parsed = rdata.parser.parse_file(path, extension=path.suffix.lower())
        encoding = request.encoding or parsed.extra.encoding or "utf-8"
        found = rdata.conversion.convert(parsed, CONSTRUCTORS, default_encoding=encoding)
    objects = found if isinstance(found, dict) else {path.name: found}
    frames = {str(name): each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        remedy = "In R, save one with `saveRDS(as.data.frame(x), file)`."
        raise DataError(f"`{path}` holds no data frame.", remedy=remedy)
    return request.choose(frames, path), None


def library(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        remedy = f'In your clone of formulaic_bayes, run `pip install ".[{extra}]"`.'
        raise DataError(f"Reading {purpose} needs the `{extra}` extra.", remedy=remedy) from None
