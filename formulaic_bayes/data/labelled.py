"""Codes with value labels, as SPSS, Stata and R's haven keep them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd


def labelled(
    codes: pd.Series, labels: Mapping[Any, str], missing: Iterable[tuple[Any, Any]] = ()
) -> pd.Series:
    """A categorical in the order of the codes. `missing` has the ranges that mean no answer."""
    for low, high in missing:
        codes = codes.mask(codes.between(low, high))
        labels = {code: name for code, name in labels.items() if not low <= code <= high}
    used = set(codes.dropna().unique()) - {""}
    # A scale with labels on only some values, such as its ends, is still numbers.
    if not used or not used <= labels.keys():
        return codes
    is_ordered = pd.api.types.is_numeric_dtype(codes)
    kept = sorted(labels)
    if is_ordered:
        # An unused code that stands apart, such as 9 beside 1 to 5, is no step of the scale.
        low, high = min(used), max(used)
        while low - 1 in labels:
            low -= 1
        while high + 1 in labels:
            high += 1
        kept = [code for code in kept if low <= code <= high]
    levels = list(dict.fromkeys(labels[code] for code in kept))
    return codes.map(labels).astype(pd.CategoricalDtype(levels, is_ordered))
