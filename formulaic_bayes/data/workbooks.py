"""Workbooks: each sheet's cells as text, and the table in the sheet that is wanted."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.cells import decimal_mark, typed
from formulaic_bayes.data.formats import library
from formulaic_bayes.data.levels import label
from formulaic_bayes.data.sheets import SAMPLE_ROWS, Request, find_header, is_blank, named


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
