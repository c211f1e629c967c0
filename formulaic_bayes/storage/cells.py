"""Python values as JSON: plain where JSON has the type, and otherwise `[tag, content]`."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from formulaic_bayes.data.levels import Labelled


def to_json(value: Any) -> Any:
    """A value of a type not listed here becomes its text, which is all that a model sees of it."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, np.generic):
        return ["numpy", [value.dtype.str, *_listed(np.array([value]))]]
    if kind in _TAGS:
        return [_TAGS[kind], _TYPES[_TAGS[kind]][1](value)]
    plain = next((each for each in (list, tuple, set, dict) if isinstance(value, each)), str)
    return to_json(plain(value))


def from_json(value: Any) -> Any:
    return _TYPES[value[0]][2](value[1]) if isinstance(value, list) else value


def as_objects(values: list[Any]) -> np.ndarray:
    """One cell for each value, even if all are lists of one length."""
    return np.fromiter(map(from_json, values), dtype=object, count=len(values))


def zone_to_json(zone: dt.tzinfo | None) -> str | float | None:
    """A zone's name, or its fixed offset in seconds, or None if it has neither."""
    if isinstance(zone, ZoneInfo):
        return zone.key
    offset = None if zone is None else zone.utcoffset(None)
    return None if offset is None else offset.total_seconds()


def zone_from_json(zone: str | float) -> dt.tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def _each(values: Any) -> list[Any]:
    return list(map(to_json, values))


def _listed(array: np.ndarray) -> list[Any]:
    return _each((array.astype(np.int64) if array.dtype.kind in "mM" else array).ravel().tolist())


def _array(dtype: str, values: list[Any]) -> np.ndarray:
    objects = as_objects(values)
    return (objects.astype(np.int64) if np.dtype(dtype).kind in "mM" else objects).astype(dtype)


def _moment(value: dt.datetime) -> list[Any]:
    return [value.isoformat(), zone_to_json(value.tzinfo)]


def _in_zone(value: Any, zone: str | float | None) -> Any:
    return value if zone is None else value.astimezone(zone_from_json(zone))


def _collection(kind: type) -> tuple[type, Callable[[Any], Any], Callable[[Any], Any]]:
    return kind, _each, lambda items: kind(map(from_json, items))


# By tag: the type, how it is written, and how it is read.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "complex": (complex, repr, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda x: [x.numerator, x.denominator], lambda x: Fraction(*x)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (UUID, str, UUID),
    "labelled": (Labelled, lambda x: [str(x), x.code], lambda x: Labelled(*x)),
    "na": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "list": _collection(list),
    "tuple": _collection(tuple),
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "dict": (dict, lambda x: _each(x.items()), lambda x: dict(map(from_json, x))),
    "range": (range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "numpy": (np.generic, _listed, lambda x: _array(x[0], x[1:])[0]),
    "array": (
        np.ndarray,
        lambda x: [x.dtype.str, _listed(x), x.shape],
        lambda x: _array(x[0], x[1]).reshape(x[2]),
    ),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "datetime": (dt.datetime, _moment, lambda x: _in_zone(dt.datetime.fromisoformat(x[0]), x[1])),
    "timestamp": (pd.Timestamp, _moment, lambda x: _in_zone(pd.Timestamp(x[0]), x[1])),
    "timedelta": (
        dt.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: dt.timedelta(*x),
    ),
    "duration": (pd.Timedelta, lambda x: to_json(x.asm8), lambda x: pd.Timedelta(from_json(x))),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda x: pd.Period(ordinal=x[0], freq=x[1]),
    ),
    "interval": (
        pd.Interval,
        lambda x: _each([x.left, x.right, x.closed]),
        lambda x: pd.Interval(*map(from_json, x)),
    ),
}
_TAGS = {kind: tag for tag, (kind, _, _) in _TYPES.items()}
