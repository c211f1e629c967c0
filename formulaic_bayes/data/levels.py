"""Categories: each value's label, the labels' order, and the rows that belong to each."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.precision import as_typed
from formulaic_bayes.errors import DataError, Span
from formulaic_bayes.sizes import rounded_up

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Labelled(str):
    """A value label that knows its code. As a category, it takes that code wherever it goes."""

    code: str

    def __new__(cls, text: str, code: str) -> Self:
        new = super().__new__(cls, text)
        new.code = code
        return new

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Labelled, (str(self), self.code)


class Numeral(str):
    """The label of a fraction, which text may spell otherwise: 1.1 is `1.10`, but `1.1` is not."""


def as_categories(levels: Sequence[str]) -> pd.Index:
    """pandas' own text type would drop the codes."""
    return pd.Index(levels, dtype=object if Labelled in map(type, levels) else None)


def numbers_of(levels: Iterable[str]) -> np.ndarray:
    """Each level's code if it is labelled, or else its own number; NaN for other text."""
    codes = (getattr(level, "code", level) for level in levels)
    return np.array([float(code) if NUMBER.fullmatch(code) else np.nan for code in codes])


def is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def label(value: Any) -> str:
    """A value as results name it. `96`, `96.0` and `"96"` are one level."""
    if isinstance(value, Labelled | Numeral):
        return value
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else Numeral(value)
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

    def respelt(self, known: Iterable[str], span: Span | None = None) -> Coded:
        """The same values, where any label that is another spelling of a known one takes that.

        A value label and its bare code are spellings of one level; two labels of a code are not.
        """
        known = tuple(known)
        if not (strangers := set(self.labels).difference(known)):
            return self
        by_text: dict[str, list[str]] = {}
        by_code: dict[str, list[str]] = {}
        for level in known:
            by_text.setdefault(spelling(level), []).append(level)
            if isinstance(level, Labelled):
                by_code.setdefault(spelling(level.code), []).append(level)

        def match(name: str) -> str:
            alike = [x for x in by_text.get(spelling(name), []) if not _are_two_ids(name, x)]
            if isinstance(name, Labelled):
                bare = by_text.get(spelling(name.code), [])
                alike = alike or [each for each in bare if not isinstance(each, Labelled)]
            if len(alike := alike or by_code.get(spelling(name), [name])) > 1:
                remedy = "Spell it as one of them or, if it is neither, less like them."
                raise DataError(f"`{name}` could be `{alike[0]}` or `{alike[1]}`.", span, remedy)
            return alike[0]

        labels = tuple(match(name) if name in strangers else name for name in self.labels)
        return Coded(self.codes, labels).in_terms_of(dict.fromkeys(labels))

    def places_among(self, levels: Sequence[str], span: Span | None = None) -> np.ndarray:
        """Each value's index among levels that may be spelt otherwise, or −1."""
        return self.respelt(levels, span).in_terms_of(levels).codes

    def values(self) -> np.ndarray:
        return np.array([*self.labels, None], dtype=object)[self.codes]


@dataclass(frozen=True)
class Members:
    """One entry for each membership. `ordered` says that the labels' order was declared."""

    rows: np.ndarray
    levels: Coded
    weights: np.ndarray
    ordered: bool = False

    def padded(self, codes: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Level codes and weights, rows by memberships; unused places have weight zero."""
        places = pd.Series(self.rows).groupby(self.rows).cumcount().to_numpy()
        width = int(places.max(initial=0)) + 1
        remedy = "Merge the levels, or split the rows, that have the most memberships."
        limits.enforce(n_rows * width, limits.DESIGN_CELLS, "membership cells", remedy)
        width = rounded_up(width)
        index, weights = np.zeros((n_rows, width), dtype=np.int32), np.zeros((n_rows, width))
        index[self.rows, places], weights[self.rows, places] = codes, self.weights
        return index, weights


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


def _plain(name: str) -> str:
    """Without letter case or width, odd spacing or a last full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _are_two_ids(*names: str) -> bool:
    """Texts such as `1.1` and `1.10`, which are equal only as numbers."""
    ids = (x for x in names if not isinstance(x, Numeral) and NUMBER.fullmatch(x))
    return len({x.casefold().lstrip("0") for x in ids if not x.lstrip("+-").isdigit()}) > 1


def spelling(name: str) -> str:
    """What the spellings of a level share: `North` and `north`, `02` and `2.0`, `TRUE` and `1`."""
    plain = _plain(name)
    if plain.isdigit() or not NUMBER.fullmatch(plain):
        return {"false": "0", "true": "1"}.get(plain) or re.sub(r"(?<![\d.])0+(?=\d)", "", plain)
    if not 1e-30 < abs(number := float(plain)) < 2**53:
        return plain if number else "0"
    single = np.array([number], dtype=np.float32)
    return label(as_typed(single)[0] if float(single[0]) == number else number)


def lookalikes(labels: Iterable[str], key: Callable[[str], str] = _plain) -> tuple[str, str] | None:
    """Two labels with one `key`, if any."""
    seen: dict[str, str] = {}
    for name in labels:
        if (earlier := seen.setdefault(key(name), name)) != name:
            return earlier, name
    return None
