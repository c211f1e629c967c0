"""Codes for a missing value, such as −99, 999 or `Refused`, that would be fitted as data.

No rule can know that 9 beside 1 to 5 means no answer, so such a column is refused, not mended.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import is_numeric, numbers
from formulaic_bayes.data.labelled import emptying, no_answers
from formulaic_bayes.data.levels import NUMBER, Coded, label, numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, DataWarning, counted, listing, warn
from formulaic_bayes.syntax.nodes import Call, Name, Node

type Scale = Literal["ordered", "nominal", "continuous"]

_CUSTOMARY = re.compile(r"-[1-9]|[789]|-?(9+[5-9]|([5-8])\2+|9{2,}[0-9]|9{2,}\.9+)|-11+")
# So many rows expected where there are none is no accident.
_SURPRISING = {"ordered": 5, "nominal": 5, "continuous": 10}


def refuse_missing_codes(
    node: Node, table: Table, scale: Scale, otherwise: str, genuine: Collection[float | None] = ()
) -> None:
    """Refuse a column that seems to hold codes for missing values. Call it once, while binding.

    `otherwise` ends the sentence "If it is a real value, …", and `genuine` has numbers known to
    be real, such as a floor. An expression is never refused, nor a column of a fit saved earlier.
    `read_categories` and `read_amounts` call this for every item, as in

        refuse_missing_codes(name, table, "nominal", "give `levels=[...]`")
    """
    if isinstance(node, Name) and (found := _codes(node, table, scale, genuine)):
        raise suspicion(node, table, found, otherwise)


def check_amounts(node: Node, table: Table, genuine: Collection[float] = ()) -> None:
    """The columns of a response or a predictor, which may take any value, unless inside `I()`.

    One row may be an outlier, and 9 a point of the design, so these earn only a warning.
    """
    for name in _unshielded(node, table):
        found = _codes(name, table, "continuous", genuine)
        if found := {code: rows for code, rows in found.items() if not re.match(r"-?[1-8]$", code)}:
            error = suspicion(name, table, found, f"write `I({name})`")
            if any(len(rows) > 1 and abs(float(code)) > 9 for code, rows in found.items()):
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


def _unshielded(node: Node, table: Table) -> Iterator[Name]:
    if isinstance(node, Name) and node.name in table:
        yield node
    elif not (isinstance(node, Call) and node.name in ("I", *table.functions)):
        for child in node.children:
            yield from _unshielded(child, table)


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
    # A code with a label of its own means what that says.
    bare = [level for level in coded.labels if NUMBER.fullmatch(level)]
    if bare and not found and not np.isnan(own).any():
        apart = _apart(np.append(own, np.nan)[coded.codes], counts, scale, genuine)
        found = [level for level in bare if float(level) in apart]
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
    if scale != "continuous":
        places = max(round(min(gap / step, 100)), 1)
        return float(np.geomspace(seen[-1], rows[start], places + 1)[1:-1].sum())
    changes_sign = values[start] < 0 <= rest.min()
    spread = np.sqrt(weighted.variance(rest, seen))
    if not changes_sign and (gap <= 3 * step or gap < spread / 2):
        return 0.0
    tail = np.cumsum(seen[::-1])[::-1] - seen < max(seen.sum() / 10, 6)
    excess = weighted.mean(np.abs(rest[tail] - rest[tail][0]), seen[tail])
    return float(rows[start:].sum() * (gap - step) / max(excess, step))
