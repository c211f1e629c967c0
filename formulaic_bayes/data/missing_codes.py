"""Codes for a missing value, such as −99, 999 or `Refused`, that would be fitted as data.

No rule can know that 9 beside 1 to 5 means no answer, so such a column is refused, not mended.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import compress
from typing import Literal

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import FACTOR_CALLS, is_numeric, numbers
from formulaic_bayes.data.labelled import emptying, no_answers
from formulaic_bayes.data.levels import NUMBER, Coded, label, numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, counted, listing, warn
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node, Number, Text

type Scale = Literal["ordered", "nominal", "continuous"]

_CUSTOMARY = re.compile(r"-[1-9]|[789]|-?(9+[5-9]|([5-8])\2+|9{2,}[0-9]|9{2,}\.9+)|-11+")
# So many rows expected where there are none is no accident.
_SURPRISING = {"ordered": 5, "nominal": 5, "continuous": 10}


def refuse_missing_codes(
    node: Node, table: Table, scale: Scale, otherwise: str, genuine: Collection[float | None] = ()
) -> None:
    """Refuse a column that seems to hold codes for missing values. Call it once, while binding.

    `otherwise` ends the sentence "If it is a real value, …", and `genuine` has numbers known to
    be real, such as a floor. `I(x)` and `C(x)` are never refused, nor a fit saved earlier.
    """
    for name, named in _unshielded(node, table):
        if found := _codes(name, table, scale, {*genuine, *named}):
            raise suspicion(name, table, found, otherwise if name is node else _shielding(name))


def check_amounts(node: Node, table: Table, genuine: Collection[float] = ()) -> None:
    """The columns of a response or a predictor, which may take any value.

    One row may be an outlier, and 9 a point of the design, so these earn only a warning.
    """
    for name, named in _unshielded(node, table):
        if not (found := _codes(name, table, "continuous", {*genuine, *named})):
            continue
        is_signed = (np.delete(numbers(name, table), np.concatenate([*found.values()])) < 0).any()
        # A digit may well be a value, unless it has a label or the only minus sign.
        weak = {x for x in found if re.fullmatch(r"-?\d" if is_signed else r"\d", x)}
        if found := {x: rows for x, rows in found.items() if x not in weak - {"9", "-8", "-9"}}:
            error = suspicion(name, table, found, _shielding(name))
            if any(len(rows) > 1 and code not in weak for code, rows in found.items()):
                raise error
            warn(f"{error.cause} {error.remedy}", DataWarning)


def suspicion(
    name: Node,
    table: Table,
    found: dict[str, np.ndarray],
    otherwise: str,
    meaning: str = "a missing value",
) -> DataError:
    """`found` has each code's rows."""
    rows = np.concatenate(list(found.values()))
    return DataError(
        f"`{name}` has {listing(f'`{code}`' for code in found)} in {counted(len(rows), 'row')}, "
        f"from {table.place(int(rows.min()))} of {table.title}, which looks like a code for "
        f"{meaning}.",
        name.span,
        f"{emptying(name, list(found))} If it is a real value, {otherwise}.",
    )


def _shielding(name: Name) -> str:
    return f"write `I({name})` in place of `{name}`"


def _unshielded(
    node: Node, table: Table, named: Collection[float] = ()
) -> Iterator[tuple[Name, Collection[float]]]:
    """Columns taken on trust, each with the codes that the formula knows of, as in `x < 999`."""
    match node:
        case Name(name) if name in table:
            yield node, named
        case Call("I", (Name(),)):
            return
        case Call(name) if name in FACTOR_CALLS or name in table.functions:
            return
        case _ if not any(isinstance(child, Text) for child in node.children):
            tests = (x for x in node.walk() if isinstance(x, Chain) and x.operators[0][0] in "<>=!")
            limits = {x.value for test in tests for x in test.walk() if isinstance(x, Number)}
            # `x == 1` says nothing of −1.
            signs = (1, -1) if "-" in str(node) else (1,)
            named = {*named, *(sign * limit for limit in limits for sign in signs)}
            for child in node.children:
                yield from _unshielded(child, table, named)


def _codes(
    name: Name, table: Table, scale: Scale, genuine: Collection[float | None]
) -> dict[str, np.ndarray]:
    """The apparent codes, with their rows."""
    if not Convention.STRICT_INPUT.in_force:
        return {}
    column, counts = table.column(name), table.counts
    if is_numeric(column):
        x = numbers(name, table)
        apart = _apart(x, counts, scale, genuine)
        return {label(code): np.flatnonzero(x == code) for code in apart}
    coded = Coded.of(column, name.span)
    own = numbers_of(coded.labels)
    found = [] if scale == "continuous" else no_answers(coded.labels, scale == "ordered")
    # Among unordered categories, 9 may well be `Other`.
    doubted = [scale != "nominal" or bool(NUMBER.fullmatch(x)) for x in coded.labels]
    if any(doubted) and not found and not np.isnan(own).any():
        apart = _apart(np.append(own, np.nan)[coded.codes], counts, scale, genuine)
        found = list(compress(coded.labels, np.isin(own, apart) & doubted))
    return {level: np.flatnonzero(coded.codes == coded.labels.index(level)) for level in found}


def _apart(
    x: np.ndarray, counts: np.ndarray, scale: Scale, genuine: Collection[float | None]
) -> list[float]:
    """The customary codes, at either end, that a surprising gap parts from the other values."""

    def is_code(value: float) -> bool:
        return value not in genuine and bool(_CUSTOMARY.fullmatch(label(value)))

    counted = np.isfinite(x) & (counts > 0)
    x, counts = x[counted], counts[counted]
    if not len(x) or not (is_code(x.min()) or is_code(x.max())):
        return []
    values, places = np.unique(x, return_inverse=True)
    if np.array_equal(values, -values[::-1]):
        return []  # A scale such as −2, −1, 1, 2 has a gap on purpose.
    # A frequency table counts as its rows would, but survey weights are no further evidence.
    rows, found = np.bincount(places, counts if (counts % 1 == 0).all() else None), list[float]()
    for side in (1, -1):
        # Codes at the other end would hide this gap.
        first = next((at for at, value in enumerate(values[::side]) if not is_code(value)), 0)
        outwards, seen = values[::side][first:], rows[::side][first:]
        for start in range(len(outwards) - 1, 1, -1):
            code = outwards[start]
            # Codes of one digit go with scales that count from 0 or 1.
            if not is_code(code) or code * side < 0 or (0 < code < 10 and outwards[0] > 1):
                break
            if _rows_expected(outwards, seen, start, scale) >= _SURPRISING[scale]:
                found += list(outwards[start:])
    return sorted(set(found))


def _rows_expected(values: np.ndarray, rows: np.ndarray, start: int, scale: Scale) -> float:
    """How many rows would lie in the gap before `values[start]`, were that a value like the rest.

    Among categories, the counts on its two sides are joined geometrically. For amounts, the tail
    is taken as exponential, with the mean excess of the outermost tenth of the rest.
    """
    rest, seen, gap = values[:start], rows[:start], abs(values[start] - values[start - 1])
    step = np.abs(np.diff(rest[-6:])).max()
    changes_sign = values[start] < 0 <= rest.min()
    if scale == "continuous" and changes_sign and values[start] > -10:
        if rows[start] == seen[-1] == seen.max() > 1 and len(rest) <= 20:
            return 0.0  # A point of a balanced design, such as a visit on day −7.
        # Among many values, a negative one belongs only if it continues their steps.
        is_apart = gap > step or (len(rest) > 20 and not gap == 1 == rest[-2] - rest[-1])
        if is_apart and start == len(values) - 1 and rows[start] > 1:
            return np.inf
    is_rating = step == 1 and 0 < values[start] < 10 and (rest % 1 == 0).all() and rest.min() >= 0
    if scale != "continuous" or is_rating:
        places = max(round(min(gap / step, 100)), 1)
        return float(np.geomspace(seen[-1], rows[start], places + 1)[1:-1].sum())
    spread = np.sqrt(weighted.variance(rest, seen))
    if not changes_sign and (gap <= 3 * step or gap < spread / 2):
        return 0.0
    tail = np.cumsum(seen[::-1])[::-1] - seen < max(seen.sum() / 10, 6)
    excess = weighted.mean(np.abs(rest[tail] - rest[tail][0]), seen[tail])
    return float(rows[start:].sum() * (gap - step) / max(excess, step))
