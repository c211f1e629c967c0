"""Tables as text, CSV or JSON, a few rows at a time."""

from __future__ import annotations

import csv
import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from formulaic_bayes.storage.writing import replacing

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_A_TIME = 20_000
_RUNS_AS_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠](?!\d+(\.\d+)?\Z)|\s*[=@＝＠]")


def chosen_format(options: Namespace) -> str:
    suffix = Path(options.output or "").suffix.lower().removeprefix(".")
    return str(options.format or (suffix if suffix in options.formats else options.formats[0]))


def write(
    table: pd.DataFrame, facts: Mapping[str, Any], options: Namespace, text: str = ""
) -> None:
    """The index comes first. `facts` go with the rows in JSON, and `text` is the format "text"."""
    flat = table.set_axis(_distinct(table), axis="columns").reset_index()
    formats = {"text": [f"{text}\n"], "csv": _as_csv(flat), "json": _as_json(flat, facts)}
    pieces: Iterable[str] = formats[chosen_format(options)]
    if options.output is None:
        sys.stdout.writelines(pieces)
        return
    with replacing(options.output) as file:
        file.writelines(piece.encode() for piece in pieces)


def _distinct(table: pd.DataFrame) -> list[str]:
    """A column copied from the data, which come first, gives way to a result of the same name."""
    names = [table.index.name]
    for name in reversed(table.columns):
        while name in names:
            name = f"data.{name}"
        names.append(name)
    return names[:0:-1]


def _chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _ROWS_AT_A_TIME] for at in range(0, len(table), _ROWS_AT_A_TIME))


def _as_csv(table: pd.DataFrame) -> Iterator[str]:
    def lines(rows: pd.DataFrame, header: bool) -> str:
        return rows.to_csv(
            index=False, header=header, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )

    yield lines(table.head(0).rename(columns=_inert), True)
    texts = [name for name, dtype in table.dtypes.items() if dtype.kind not in "biufmM"]
    for rows in _chunks(table):
        rows[texts] = rows[texts].astype(object).map(_inert)
        yield lines(rows, False)


def _inert(cell: Any) -> Any:
    """A leading apostrophe makes a spreadsheet show the cell as text, and not run it."""
    return f"'{cell}" if isinstance(cell, str) and _RUNS_AS_FORMULA.match(cell) else cell


def _as_json(table: pd.DataFrame, facts: Mapping[str, Any]) -> Iterator[str]:
    """JSON has no NaN or infinity, so those are null."""
    yield json.dumps(facts).removesuffix("}") + ', "rows": ['
    separator = "\n"
    for rows in _chunks(table):
        known = rows.notna() & ~rows.isin([math.inf, -math.inf])
        for record in rows.astype(object).where(known, None).to_dict("records"):
            yield separator + json.dumps(record, default=str)
            separator = ",\n"
    yield "\n]}\n"
