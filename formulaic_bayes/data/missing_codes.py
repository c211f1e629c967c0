"""Codes for a missing value, such as −99, 999 or `Refused`, that would be fitted as data.

No rule can know that 9 beside 1 to 5 means no answer, so such a column is refused, not mended.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import is_numeric
from formulaic_bayes.data.levels import NUMBER, label
from formulaic_bayes.data.memberships import is_ordered
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, counted, listing
from formulaic_bayes.syntax.nodes import Name, Node

type Scale = Literal["ordered", "nominal", "continuous"]

_CUSTOMARY = re.compile(r"-[1-9]|[789]|-?(9+[5-9]|([5-8])\2+|9{2,}[0-9]|9{2,}\.9+)|-11+")
# `No response` is left out: in a trial it is an outcome.
_NO_ANSWER = re.compile(
    r"refus(ed|al)( to answer)?|(no|not|declined?|prefer(red)? not)( to)? (answer(ed)?|say)"
    r"|not (asked|ascertained|stated|recorded)|(system |user )?missing( data| value)?"
    r"|n/a|nan|keine angabe|(antwort )?verweigert|refus|sans réponse|no contesta"
)
# These may be answers in their own right, but they are no end of a scale.
_NO_OPINION = re.compile(
    r"do ?n[o'’]?t know|dk|(not |in)applicable|iap|unknown|no opinion|can(no|'|’)t (say|choose)"
    r"|weiss nicht|ne sait pas|no sabe"
)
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
    if not (isinstance(node, Name) and Convention.STRICT_INPUT.in_force):
        return
    column = table.column(node)
    places, distinct = pd.factorize(column.where(table.counts > 0), sort=is_ordered(column))
    if is_numeric(column):
        suspect = _by_number(distinct.to_numpy(float), places, scale, genuine)
    elif all(NUMBER.fullmatch(label(each)) for each in distinct):
        suspect = _by_number(np.array([*map(label, distinct)], float), places, scale, genuine)
    else:
        suspect = _by_label([*map(label, distinct)], scale)
    if suspect.any():
        found, rows = map(label, distinct[suspect]), np.flatnonzero(np.r_[suspect, False][places])
        raise DataError(
            f"`{node}` has {listing(f'`{each}`' for each in found)} in "
            f"{counted(len(rows), 'row')}, from {table.place(int(rows[0]))} of {table.title}, "
            "which looks like a code for a missing value.",
            node.span,
            f"If so, empty those cells. If it is a real value, {otherwise}.",
        )


def _by_label(labels: list[str], scale: Scale) -> np.ndarray:
    def says(pattern: re.Pattern[str], name: str) -> bool:
        """Labels are often numbered or joined, as in `9. Refused/don't know`."""
        parts = re.split(r"(?<=\w\w) ?[/,;] ?| or ", re.sub(r"^[\W\d]+|[\W\d]+$", "", name))
        return any(pattern.fullmatch(part.casefold()) for part in parts)

    found = [name for name in labels if says(_NO_ANSWER, name)]
    rest = [name for name in labels if name not in found]
    for end in (0, -1) if scale == "ordered" else ():
        while rest and says(_NO_OPINION, rest[end]):
            found.append(rest.pop(end))
    return np.isin(labels, found) & (len(rest) > 1)


def _by_number(
    numbers: np.ndarray, places: np.ndarray, scale: Scale, genuine: Collection[float | None]
) -> np.ndarray:
    """The customary codes, at either end, that a surprising gap parts from the other values."""
    values, counts = np.unique(numbers[places[places >= 0]], return_counts=True)
    if scale != "continuous" and np.array_equal(values, -values[::-1]):
        return np.zeros(len(numbers), bool)  # A scale such as −2, −1, 1, 2 has a gap on purpose.
    found: list[float] = []
    for side in (1, -1, 1):  # Codes at one end can hide the gap at the other.
        kept = ~np.isin(values, found)
        outwards, seen = values[kept][::side], counts[kept][::side]
        for start in range(len(outwards) - 1, 1, -1):
            if outwards[start] in genuine or not _CUSTOMARY.fullmatch(label(outwards[start])):
                break
            if _rows_expected(outwards, seen, start, scale) >= _SURPRISING[scale]:
                found += list(outwards[start:])
    return np.isin(numbers, found)


def _rows_expected(values: np.ndarray, counts: np.ndarray, start: int, scale: Scale) -> float:
    """How many rows would lie in the gap before `values[start]`, were that a value like the rest.

    Among categories, the counts on its two sides are joined geometrically. For amounts, the tail
    is taken as exponential, with the mean excess of the outermost tenth of the rest.
    """
    rest, gap = values[:start], abs(values[start] - values[start - 1])
    step = np.abs(np.diff(rest[-6:])).max()
    if scale != "continuous":
        places = min(round(gap / step), 100)
        return float(np.geomspace(counts[start - 1], counts[start], places + 1)[1:-1].sum())
    rows = np.repeat(rest, counts[:start])
    changes_sign = values[start] < 0 <= rest.min()
    if gap <= 3 * step or (gap < rows.std() / 2 and not changes_sign):
        return 0.0
    tail = rows[-max(len(rows) // 10, 6) :]
    return float(counts[start:].sum() * gap / max(np.abs(tail - tail[0]).mean(), step))
