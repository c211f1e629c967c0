"""A row of sums, which a spreadsheet puts under or over its data."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

_TOTAL = re.compile(
    r"(grand )?(tota+le?s?|su?m+[ae]?|somm[ae]|gesamt\w*|итого|всего|合計|合计|总计):?", re.I
)
# Evidence is counted in digits: a coincidence of five has a chance of about 1 in 100,000.
_ENOUGH, _ODD_ROW = 5, 3
_FOOT = 3  # Rows of means or of notes may follow the sums.


def row_of_sums(frame: pd.DataFrame) -> tuple[int, str] | None:
    """The place of such a row, and a column that it adds up, whatever its label."""
    numbers = frame.iloc[:, [dtype.kind in "iuf" for dtype in frame.dtypes]]
    size, evidence = len(frame), dict[int, list[tuple[float, str]]]()
    others = {row: slice(row) for row in range(max(size - _FOOT, 2), size)}
    others |= {0: slice(1, None)} if others else {}
    for name, column in numbers.items():
        values = column.to_numpy(float, na_value=np.nan)
        values = np.where(np.isfinite(values), values, 0)
        for row, parts in others.items():
            with np.errstate(all="ignore"):
                digits = _agreement(values[row], values[parts])
            if digits is not None:
                # Among many columns, some agree by chance.
                found = max(digits - np.log10(numbers.shape[1]), 0), name
                evidence.setdefault(row, []).append(found)
    for row, columns in evidence.items():
        cells, rest = frame.iloc[row], frame.iloc[others[row]]
        is_named = any(isinstance(x, str) and _TOTAL.fullmatch(x.strip()) for x in cells)
        is_odd = (cells.isna().to_numpy() & rest.notna().all().to_numpy()).any()
        # A copy of a column is no further evidence.
        if is_named or sum({digits for digits, _ in columns}) + _ODD_ROW * is_odd >= _ENOUGH:
            return row, max(columns)[1]
    return None


def _agreement(total: float, parts: np.ndarray) -> float | None:
    """The evidence that `total` is the sum, or None if rounding cannot make it so."""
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
        return 0.0  # Doses and times often double, as in 1, 2, 3, 6, 12, 24.
    return float(np.log10(abs(total) / max(miss, unit)) + 2 * max(ratio - 2, 0))
