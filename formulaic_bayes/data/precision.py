"""Single-precision numbers as the decimals that were typed: 0.2, and not 0.20000000298."""

from __future__ import annotations

import numpy as np
import pandas as pd

_SAMPLE = 100


def as_typed(values: np.ndarray) -> np.ndarray:
    """Doubles, each the shortest decimal that rounds to the given single or half."""
    exact = values.astype(float)
    result, open_ = exact.copy(), np.flatnonzero(np.isfinite(exact) & (exact != np.round(exact)))
    # Any decimal of `precision` digits survives the narrow type, and three more suffice for all.
    precision = np.finfo(values.dtype).precision
    for digits in range(precision, precision + 4):
        rounded = _rounded(exact[open_], digits)
        fits = rounded.astype(values.dtype) == values[open_]
        result[open_[fits]], open_ = rounded[fits], open_[~fits]
    return result


def _was_single(values: np.ndarray) -> bool:
    """Whether doubles are short decimals that have been through single precision, as in haven."""
    values = values[np.isfinite(values)]
    values = values[values != np.round(values)]
    if not (values.astype(np.float32) == values).all():
        return False
    short = _rounded(values, 6)
    return bool((short.astype(np.float32) == values).all() and (short != values).any())


def in_double_precision(column: pd.Series) -> pd.Series:
    """The column itself, unless it has been through single precision."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories.to_series()
        mended = in_double_precision(levels)
        return column if mended is levels else column.cat.rename_categories(mended.to_numpy())
    kind = getattr(column.dtype, "numpy_dtype", getattr(column.dtype, "subtype", column.dtype))
    if column.dtype.kind != "f":
        return column
    values = column.to_numpy(kind, na_value=np.nan)
    if values.itemsize >= 8:
        with np.errstate(all="ignore"):
            sample = values[:_SAMPLE]
            if (np.abs(sample - sample.astype(np.float32)) > 0).any() or not _was_single(values):
                return column
        values = values.astype(np.float32)
    return pd.Series(as_typed(values), column.index, name=column.name)


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    scale = 10.0 ** np.maximum(digits - 1 - np.floor(np.log10(np.abs(values))), 0)
    return np.round(values * scale) / scale
