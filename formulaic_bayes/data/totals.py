"""Rows of sums or means, which a spreadsheet puts under or over its data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

_TOTAL = r"(grand )?(tota+le?s?|sums?|summ[ae]|somm[ae]|suma|gesamt\w*|итого|всего|合計|合计|总计)"
_MEAN = r"(grand |overall )?(means?|mittelwert|moyenne)"
# Labels, by the pandas method that they may name. SPSS calls a row of means `Total`.
_LABELS = {
    "sum": rf"{_TOTAL}|(.+ )?(sub-?)?total|(sub-?)?total .+",
    "mean": rf"{_TOTAL}|{_MEAN}|(.+ )?(average|avg)|overall|m",
    "median": "median",
    "std": r"s\.?d|st(an)?d(ard)?\.? ?(dev(iation)?)?|stdev",
    "sem": r"sem?|st(an)?d(ard)?\.? err(or)?",
    "count": "n|count",
    "min": "min(imum)?",
    "max": "max(imum)?",
}
_SUMMARY = re.compile("|".join(_LABELS.values()))
# Evidence is counted in digits: a coincidence of five has a chance of about 1 in 100,000.
_ENOUGH, _ODD_ROW = 5, 3
_FOOT = 3  # Rows of means or of notes may follow the sums.
_SEARCHED = 2000  # The last rows, in which to look for subtotals.


def summary_row(frame: pd.DataFrame) -> tuple[int, str] | None:
    """The place of such a row, and what shows it to be one."""
    numbers = frame.iloc[:, [dtype.kind in "iuf" for dtype in frame.dtypes]]
    return _by_sums(frame, numbers) or _by_label(frame, numbers)


def _words(cell: object) -> str:
    return cell.strip(" :.").casefold() if isinstance(cell, str) else ""


def _labelled_rows(frame: pd.DataFrame) -> Iterator[tuple[int, str]]:
    """A label that recurs, such as `Total` among each person's scores, is a level."""
    texts = (column for _, column in frame.items() if column.dtype.kind in "OU")
    for column in (frame.index, *texts):
        last = column.take(range(max(len(frame) - _SEARCHED, 0), len(frame))).tolist()
        uses = Counter(cell for cell in last if isinstance(cell, str))
        for cell in (x for x, n in uses.items() if n == 1 and _SUMMARY.fullmatch(_words(x))):
            place = next(at for at, x in enumerate(last) if x is cell)
            yield len(frame) - len(last) + place, cell


def _by_label(frame: pd.DataFrame, numbers: pd.DataFrame) -> tuple[int, str] | None:
    """`SD` may be a state and `Average` a rating, so most labels need the numbers to agree."""
    labelled, start = dict(sorted(_labelled_rows(frame))), 0
    for row, cell in labelled.items() if numbers.size else ():
        word = _words(cell)
        later = (x for x in range(row, len(frame)) if x not in labelled)
        is_last = not any(numbers.iloc[x].count() for x in later)
        found = row, f"it is labelled `{cell.strip()}`"
        if is_last and row >= 8 and re.fullmatch(f"{_TOTAL}|{_MEAN}", word):
            return found
        values = numbers.iloc[start : row + 1].astype(float)
        above, own, start = values.iloc[:-1], values.iloc[-1], row + 1
        methods = [x for x, pattern in _LABELS.items() if re.fullmatch(pattern, word)]
        is_subtotal = " " in word and methods[0] in ("sum", "mean")
        for method in methods if len(above) > 2 and (is_last or is_subtotal) else ():
            with np.errstate(all="ignore"):
                agrees = (above.agg(method) - own).abs() < 0.02 * above.std()
            if agrees.sum() > own.count() / 2:
                return found
    return None


def _by_sums(frame: pd.DataFrame, numbers: pd.DataFrame) -> tuple[int, str] | None:
    """A row that adds up the others, whatever its label."""
    size, evidence = len(frame), dict[int, list[tuple[float, float, str]]]()
    against = Counter[int]()
    others = {row: slice(row) for row in range(max(size - _FOOT, 2), size)}
    others |= {0: slice(1, None)} if others else {}
    for name, column in numbers.items():
        values = column.to_numpy(float, na_value=np.nan)
        filled = np.isfinite(values)
        values = np.where(filled, values, 0)
        for row, parts in others.items():
            with np.errstate(all="ignore"):
                digits = _agreement(values[row], values[parts])
            if digits is not None:
                # Among many columns, some agree by chance.
                plain, doubted = (max(x - np.log10(numbers.shape[1]), 0) for x in digits)
                evidence.setdefault(row, []).append((plain, doubted, name))
            elif filled[row] and values[row] != values[parts].sum():
                against[row] += 1
    for row, columns in evidence.items():
        cells, rest = frame.iloc[row], frame.iloc[others[row]]
        is_named = any(re.fullmatch(_TOTAL, _words(x)) for x in cells)
        is_odd = (cells.isna().to_numpy() & rest.notna().all().to_numpy()).any()
        # A copy of a column is no further evidence.
        weights = {x[1] if against[row] >= len(columns) else x[0] for x in columns}
        if is_named or sum(weights) + _ODD_ROW * is_odd >= _ENOUGH:
            return row, f"its `{max(columns)[2]}` is the sum of the other rows"
    return None


def _agreement(total: float, parts: np.ndarray) -> tuple[float, float] | None:
    """The evidence that `total` is the sum, or None if rounding cannot make it so.

    The second figure is for a row whose other cells look like data, as a large control arm's do.
    """
    miss = abs(parts.sum() - total)
    if not miss < 0.02 * abs(total) or np.count_nonzero(parts) < 2:
        return None
    values = np.append(parts, total)
    units = (10.0**power for power in range(12, -7, -1))
    whole = (x for x in units if np.allclose(np.round(values / x) * x, values, 1e-12, 0))
    unit = next(whole, 1e-9 * abs(total))
    if miss > unit * np.sqrt(len(parts)):
        return None
    ratio, steps = abs(total) / np.abs(parts).max(), np.diff(np.abs(parts))
    if ratio <= 2.1 and ((steps >= 0).all() or (steps <= 0).all()):
        return 0.0, 0.0  # Doses and times often double, as in 1, 2, 3, 6, 12, 24.
    digits = float(np.log10(abs(total) / max(miss, unit)))
    return digits + 2 * max(ratio - 2, 0), digits + 2 * max(ratio - 8, 0) if steps.any() else 0.0
