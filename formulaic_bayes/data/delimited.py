"""Delimited text: the layout comes from a sample, and the values from pandas' C parser."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.cells import MISSING, decimal_mark, typed
from formulaic_bayes.data.sheets import (
    SAMPLE_ROWS,
    Request,
    find_header,
    is_blank,
    is_number,
    named,
)
from formulaic_bayes.errors import DataError, counted

_ONE_COLUMN = "\x1f"  # A separator that no text holds.
_BLOCK = 1 << 18
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
# The mark of a byte that is not text. It does no harm until its column is used.
UNDECODED = "\N{REPLACEMENT CHARACTER}"
ENCODING_REMEDY = (
    'Give its encoding, as in `fb.read_table(path, encoding="cp1252")` or `--encoding cp1252` for '
    'a Western CSV from Windows, or utf-16 for "Unicode Text"; or save it as "CSV UTF-8".'
)


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    first_line: int
    decimal: str = "."


def read_delimited(path: Path, request: Request) -> tuple[pd.DataFrame, np.ndarray | None]:
    stored, encoding = path.read_bytes(), request.encoding or "UTF-8"
    content = _DECOMPRESSORS.get(path.suffix.lower(), bytes)(stored)
    raw = content.decode(encoding, errors="replace").encode()
    if b"\0" in raw:
        raise DataError(f"`{path}` is not {encoding} text.", remedy=ENCODING_REMEDY)
    if (layout := _find_layout(raw, path)) is None:
        return pd.DataFrame(), None
    columns, lines = _read_body(raw, layout, path, is_as_stored=raw == stored)
    frame = named(layout.header, columns)
    if raw != content and UNDECODED.encode() in raw:
        frame.attrs["undecoded"] = f"`{path}` is not {encoding} text"
    return frame, lines


def text_suffix(path: Path) -> str:
    """`.csv`, for `data.csv` or `data.csv.gz`."""
    return (Path(path.stem) if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def _records(raw: bytes, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each non-blank row, with the line on which it starts."""
    text = io.TextIOWrapper(io.BytesIO(raw), "utf-8-sig")
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            if not is_blank(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:  # The cell has outgrown the parser's limit.
        raise _open_quote(line, path) from None


def _open_quote(line: int, path: Path) -> DataError:
    cause = f"Line {line} of `{path}` opens a quote that is never closed."
    return DataError(cause, remedy='Close the quote, or remove the stray `"`.')


def _find_layout(raw: bytes, path: Path) -> _Layout | None:
    """The separator that splits the header as well as the values, as a list's `;` does not."""
    declared = re.match(rb'(?:\xef\xbb\xbf)?"?sep=([,;|\t])', raw)
    separators = "\t;,|" if text_suffix(path) in (".csv", ".tsv") else "\t;,| "
    found = []
    for separator in (*(declared[1].decode() if declared else separators), _ONE_COLUMN):
        sample = list(islice(_records(raw, separator, path), bool(declared), SAMPLE_ROWS))
        if len(sample) < 2:
            return None
        rows = [row for _, row in sample]
        if _lacks_row_name(rows, separator, raw):
            rows[0].insert(0, "")
        top = find_header(rows)
        header, body = rows[top], rows[top + 1 :]
        width = Counter(map(len, body or rows)).most_common(1)[0][0]
        # Members of lists are mostly numbers, and recur; the names of columns do neither.
        names, values = set(header) - {""}, {cell for row in body for cell in row}
        is_header = not (all(map(is_number, names)) or names <= values or width == 1)
        is_split = len(header) > 1 and (is_header or (top == 0 and separator != " "))
        if is_split or separator == _ONE_COLUMN:
            is_whole = not any(re.search(r"\t|\d[,;]|[,;]\d", name) for name in header)
            fitting = sum(len(row) == len(header) for row in rows)
            first_line = sample[top + 1][0] if body else sample[top][0] + 1
            layout = _Layout(separator, header, first_line, decimal_mark(body, separator))
            found.append(((is_split, separator != " ", is_whole, fitting), layout))
    return max(found, key=lambda each: each[0])[1] if found else None


def _lacks_row_name(rows: list[list[str]], separator: str, raw: bytes) -> bool:
    """R's `write.table` gives its row names no heading. Stray commas look alike, but unquoted."""
    header, *body = rows
    return (
        len(header) > 1
        and all(len(row) == len(header) + 1 for row in body)
        and any(row[-1].strip() for row in body)
        and len({row[0] for row in body}) == len(body)
        and (separator != "," or f'\n"{body[0][0]}",'.encode() in raw[:_BLOCK])
    )


def _read_body(
    raw: bytes, layout: _Layout, path: Path, is_as_stored: bool
) -> tuple[list[pd.Series], np.ndarray]:
    above = re.match(rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){%d}" % (layout.first_line - 1), raw)
    start = above.end() if above else 0
    if count := _count_regular_rows(raw, start, layout):
        columns = _parse(raw, start, layout, path if is_as_stored else None)
        has_blank_rows = all(each.hasnans for each in columns) and (
            np.logical_and.reduce([each.isna() for each in columns]).any()
        )
        if len(columns[0]) == count and not has_blank_rows:
            return columns, np.arange(count) + layout.first_line
    tidy, lines = _tidied(raw, layout, path)
    empty = [pd.Series() for _ in layout.header]
    return _parse(tidy, 0, layout) if lines else empty, np.array(lines)


def _count_regular_rows(raw: bytes, start: int, layout: _Layout) -> int:
    """The number of rows if each is one line of the header's width, or else 0."""
    separator = layout.separator.encode()
    others = bytes(set(range(256)) - set(separator + b'"\n'))
    marks = raw.translate(None, others)[len(raw[:start].translate(None, others)) :]
    marks = marks.rstrip(b"\n") + b"\n"
    unquoted = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    count = marks.count(b"\n")
    is_regular = unquoted == (separator * (len(layout.header) - 1) + b"\n") * count
    # Spaces may pad as well as separate, and one column has no separators to count.
    return count if is_regular and separator != b" " and len(layout.header) > 1 else 0


def _tidied(raw: bytes, layout: _Layout, path: Path) -> tuple[bytes, list[int]]:
    """The body without blank rows, and its rows' lines. pandas would pad a short row in silence."""
    tidy, lines, width = io.StringIO(), [], len(layout.header)
    needed = max((place for place, name in enumerate(layout.header, 1) if name.strip()), default=0)
    writer = csv.writer(tidy, delimiter=layout.separator, lineterminator="\n")
    # An unclosed quote would swallow this last row, along with all the others below it.
    for line, row in _records(raw + b"\n\0", layout.separator, path):
        if line < layout.first_line or row == ["\0"]:
            continue
        if row[-1].endswith("\0"):
            raise _open_quote(line, path)
        if len(row) < needed or not is_blank(row[width:]):
            cause = (
                f"Line {line} of `{path}` has {counted(len(row), 'value')}, but the header names "
                f"{counted(needed, 'column')}: `{layout.separator.join(row)[:80]}`."
            )
            remedy = "Give each row one value for each column, and quote any value that holds "
            raise DataError(cause, remedy=f"{remedy}{layout.separator!r}.")
        writer.writerow(row[:width] + [""] * (width - len(row)))
        lines.append(line)
    return tidy.getvalue().encode(), lines


def _parse(raw: bytes, start: int, layout: _Layout, path: Path | None = None) -> list[pd.Series]:
    """Given the path of the file that `raw` holds, pandas parses on several cores."""

    def parse(**options: Any) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                path.absolute() if path else io.BytesIO(raw[start:]),
                skiprows=layout.first_line - 1 if path else 0,
                sep=layout.separator,
                header=None,
                decimal=layout.decimal,
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=layout.separator != " ",
                **options,
            )

    frame = parse()
    padded = _has_leading_zeros(raw, start, layout.separator)
    if doubtful := [place for place in frame if _needs_text(frame[place], padded)]:
        frame[doubtful] = parse(usecols=doubtful, dtype="str")
    columns = (frame[place] for place in frame)
    return [typed(each, layout.decimal) if each.dtype == "str" else each for each in columns]


def _needs_text(column: pd.Series, padded: bool) -> bool:
    """Whether pandas may have lost something: an ID's digits, or the type of a mixed column."""
    if column.dtype.kind == "f":
        large = column.max() >= 2**53 or column.min() <= -(2**53)
        return large or (padded and not (column % 1 > 0).any())
    return column.dtype in (object, np.uint64) or (padded and column.dtype.kind == "i")


def _has_leading_zeros(raw: bytes, start: int, separator: str) -> bool:
    """Whether any cell starts like `007`. A regular expression takes as long as the parsing."""
    opens_cell = np.isin(np.arange(256), list(f'{separator}\n\r" '.encode()))
    everything = np.frombuffer(raw, np.uint8)
    for offset in range(start, len(raw), _BLOCK):
        block = everything[offset : offset + _BLOCK + 2]
        # Few zeros are both before a digit and after something other than a digit or a point.
        outside = block - np.uint8(ord(".")) > ord("9") - ord(".")
        zeros = outside[:-2] & (block[1:-1] == ord("0")) & (block[2:] - np.uint8(ord("0")) < 10)
        if opens_cell[block[:-2][zeros]].any():
            return True
    return bool(re.match(rb"0\d", raw[start : start + 2]))
