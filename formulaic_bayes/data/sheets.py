"""Where the table lies among a file's sheets, and among a sheet's or a text file's rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median_high

import numpy as np
import pandas as pd

from formulaic_bayes.errors import DataError, listing

SAMPLE_ROWS = 200
_NUMBERS = re.compile(r"[-+.]?\d[-+\d.,;:/eE ]*")


@dataclass(frozen=True)
class Request:
    """What is known of a file. `wanted` has the names in the formula."""

    sheet: str | int | None = None
    encoding: str | None = None
    wanted: Collection[str] = ()

    def choose(
        self, found: Mapping[str, pd.DataFrame], path: Path, hidden: Collection[str] = ()
    ) -> pd.DataFrame:
        """The sheet that was asked for, or else the only one that can be the data."""
        if self.sheet is not None:
            by_key = dict([*enumerate(found.values()), *found.items()])
            if self.sheet not in by_key:
                cause = f"`{path}` has no sheet `{self.sheet}`."
                raise DataError(cause, remedy=f"It has: {listing(found)}.")
            return by_key[self.sheet]
        headings = {name: set(map(_folded, frame.columns)) for name, frame in found.items()}
        has = {name: each & set(map(_folded, self.wanted)) for name, each in headings.items()}

        def is_codebook(name: str) -> bool:
            cells = set(map(_folded, found[name].iloc[:, :3].to_numpy().ravel()))
            others = (each for other, each in headings.items() if other != name)
            return any(len(each & cells) > max(1, len(each) / 3) for each in others)

        def narrowed(names: list[str], is_likely: Callable[[str], bool]) -> list[str]:
            return names if len(names) < 2 else list(filter(is_likely, names)) or names

        filled = [name for name, frame in found.items() if not frame.empty]
        shown = narrowed(filled, lambda name: name not in hidden)
        left = narrowed(shown, lambda name: not any(has[name] < has[other] for other in shown))
        left = narrowed(left, lambda name: found[name].shape[1] > 1 and not is_codebook(name))
        if len(left) > 1:
            remedy = f'Choose with `fb.read_table(path, sheet="{left[0]}")` or `--sheet`.'
            raise DataError(f"`{path}` holds several tables: {listing(left)}.", remedy=remedy)
        return found[left[0]] if left else pd.DataFrame()


def _folded(cell: object) -> str:
    return str(cell).strip().casefold()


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


def named(header: list[str], columns: list[pd.Series]) -> pd.DataFrame:
    """The columns under their names, less the unnamed ones that are empty or count the rows."""
    kept = []
    for place, (name, column) in enumerate(zip(map(str.strip, header), columns, strict=True)):
        if not name and (column.isna().all() or (place == 0 and _counts_rows(column))):
            continue
        kept.append(column.rename(name or (f"column_{place + 1}" if place else "rownames")))
    return pd.concat(kept, axis="columns") if kept else pd.DataFrame()


def _counts_rows(column: pd.Series) -> bool:
    return column.dtype.kind == "i" and column[0] in (0, 1) and (np.diff(column) == 1).all()
