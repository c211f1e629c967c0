"""Categories: each value's label, and the labels' order."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import DataError, Span

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def label(value: Any) -> str:
    """A value as results name it. `96`, `96.0` and `"96"` are one level."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()


@dataclass(frozen=True)
class Coded:
    """A column as indices into its distinct labels; a missing value has index -1."""

    codes: np.ndarray
    labels: tuple[str, ...]

    @classmethod
    def of(cls, values: pd.Series, span: Span | None = None, keep_unused: bool = False) -> Coded:
        """Labels follow a categorical's order, or else sort: numbers by value, text by letter."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values if keep_unused else values.cat.remove_unused_categories()
            codes, found = values.cat.codes.to_numpy(), list(map(label, values.cat.categories))
            return cls(codes, tuple(found)).in_terms_of(dict.fromkeys(found))
        try:
            codes, distinct = pd.factorize(values)
        except (TypeError, NotImplementedError):
            remedy = "For several memberships in a row, use `mm()`."
            raise DataError("This column holds lists, not single values.", span, remedy) from None
        found = list(map(label, distinct))
        return cls(codes, tuple(found)).in_terms_of(in_order(set(found)))

    def in_terms_of(self, labels: Iterable[str]) -> Coded:
        """The same values as indices into other labels; one not among them has index -1."""
        position = {name: index for index, name in enumerate(labels)}
        lookup = np.array([*(position.get(name, -1) for name in self.labels), -1], dtype=np.int32)
        return Coded(lookup[self.codes], tuple(position))

    def values(self) -> np.ndarray:
        return np.array([*self.labels, None], dtype=object)[self.codes]


def in_order(labels: Iterable[str]) -> list[str]:
    names = list(labels)
    if all(NUMBER.fullmatch(name) for name in names):
        return sorted(names, key=lambda name: (float(name), name))
    return sorted(names, key=lambda name: (name.casefold(), name))


def crossed(columns: list[Coded]) -> Coded:
    """The combinations that occur, labelled `a:b`."""
    if len(columns) == 1:
        return columns[0]
    stacked = np.column_stack([column.codes for column in columns])
    complete = (stacked >= 0).all(axis=1)
    combinations, inverse = np.unique(stacked[complete], axis=0, return_inverse=True)
    codes = np.full(len(stacked), -1, dtype=np.int32)
    codes[complete] = inverse
    # Quoting keeps `a:b` with `c` apart from `a` with `b:c`.
    names = [[f"`{name}`" if ":" in name else name for name in each.labels] for each in columns]
    labels = (
        ":".join(each[code] for each, code in zip(names, combination, strict=True))
        for combination in combinations.tolist()
    )
    return Coded(codes, tuple(labels))


def lookalikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that differ only in letter case or width, spacing or a last full stop, if any."""
    seen: dict[str, str] = {}
    for name in labels:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (earlier := seen.setdefault(plain.removesuffix("."), name)) != name:
            return earlier, name
    return None
