"""R's classes as pandas values: the constructors that `rdata` calls, by class."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.labelled import labelled

type Attributes = Mapping[str, Any]


def _column(values: Any) -> pd.Series:
    """A matrix of one column, as `scale()` returns, is that column."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, dict | list):
        return pd.Series(list(values.values()) if isinstance(values, dict) else values)
    if isinstance(values, pd.DataFrame):
        return pd.Series(values.to_dict("records"))
    cells = np.ma.asarray(values)
    if cells.size != len(cells):
        return pd.Series(list(cells))
    column = pd.Series(cells.ravel())
    return column.astype("boolean") if cells.dtype == bool and column.hasnans else column


def _frame(columns: Mapping[str, Any], attributes: Attributes) -> pd.DataFrame:
    frame = pd.DataFrame({str(name): _column(values) for name, values in columns.items()})
    names = _column(attributes["row.names"])
    if names.dtype == "str" and not names.str.isdigit().all() and "rownames" not in frame:
        frame.insert(0, "rownames", names)
    return frame


def _factor(codes: Any, attributes: Attributes) -> pd.Series:
    places = _column(codes).fillna(0).astype(int) - 1
    levels = _column(attributes["levels"])
    # `addNA()` makes a level of the missing values.
    kind = pd.CategoricalDtype(levels.dropna().unique(), "ordered" in attributes["class"])
    return levels.reindex(places).reset_index(drop=True).astype(kind)


def _labelled(codes: Any, attributes: Attributes) -> pd.Series:
    named, labels = attributes.get("labels"), {}
    if named is not None and hasattr(named, "coords"):  # Text codes arrive without their labels.
        labels = dict(zip(named.values.tolist(), named[named.dims[0]].values.tolist(), strict=True))
    missing = [(code, code) for code in attributes.get("na_values", ())]
    missing += [tuple(attributes["na_range"])] if "na_range" in attributes else []
    return labelled(_column(codes), {k: v for k, v in labels.items() if pd.notna(k)}, missing)


def _moments(seconds: Any, attributes: Attributes) -> pd.Series:
    """As a clock showed them in their own time zone."""
    zone = str(next(iter(attributes.get("tzone", ())), "")) or "UTC"
    moments = pd.to_datetime(_column(seconds), unit="s", utc=True)
    return moments.dt.tz_convert(zone).dt.tz_localize(None)


CONSTRUCTORS: dict[str, Callable[[Any, Attributes], Any]] = {
    "data.frame": _frame,
    "factor": _factor,
    "haven_labelled": _labelled,
    "Date": lambda days, _: pd.to_datetime(_column(days), unit="D"),
    "POSIXct": _moments,
    # bit64 keeps whole numbers in the bytes of floats, with the lowest for a gap.
    "integer64": lambda floats, _: pd.Series(floats.view(np.int64), dtype="Int64").replace(
        -(2**63), pd.NA
    ),
}
