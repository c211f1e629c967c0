"""Levels put in sequence, in one or more series, for effects that follow a process in time."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from formulaic_bayes import limits
from formulaic_bayes.data.levels import NUMBER
from formulaic_bayes.errors import DataError, Span

_NUMBERED = re.compile(r"(.*?)((?:^-|(?<=:)-)?(?<!\d)\d{1,30})(\D*)", re.ASCII)
_YEAR_LAST = re.compile(
    r"\d{1,2}([-/. ](\d{1,2}|[A-Za-z]+)[-/. ]|/)\d{2,4}.*|\D*\d{1,2}[^\d:]+(19|20)\d\d"
)
_ORDER_REMEDY = (
    "Give `order=` a column that holds each level's place (with `levels=` if it is in another "
    "table), or write `order=sorted` for one step a level, in sorted order."
)
# A short series may have a few gaps without being mostly empty.
_SPARE_STEPS = 10


def in_sequence(labels: Sequence[str], span: Span) -> list[str]:
    """Labels by value: numbers, year-first dates, or text that differs only in its numbers."""
    if all(NUMBER.fullmatch(name) for name in labels):
        return sorted(labels, key=float)
    if date := next(filter(_YEAR_LAST.fullmatch, labels), None):
        cause = f"The date `{date}` does not start with its year, so its order is in doubt."
        raise DataError(cause, span, "Write dates year first, as in 2024-01-31.")
    shapes = {re.sub(r"\d+", "0", name.removesuffix(" 00:00:00")): name for name in labels}
    if len(shapes) > 1 and not all(shape.startswith("0-0-0") for shape in shapes):
        first, second, *_ = shapes.values()
        cause = f"These levels have no order: nothing says whether `{first}` precedes `{second}`."
        raise DataError(cause, span, _ORDER_REMEDY)
    return sorted(labels, key=natural_key)


def natural_key(name: str) -> list[tuple[str, float]]:
    """`S2` before `S10`."""
    if NUMBER.fullmatch(name):
        return [("", float(name))]
    pieces = re.findall(r"(\D*)(\d*)", name, re.ASCII)
    return [(text.casefold(), float(digits or -1)) for text, digits in pieces]


def with_gaps_filled(ordered: list[str], taken: Collection[str], span: Span) -> list[str]:
    """Whole numbers count steps, so one that nobody attended is added, unless it is taken."""
    parts = [_NUMBERED.fullmatch(name) for name in ordered]
    found = [part for part in parts if part]
    if len(found) < len(ordered) or len({(part[1], part[3]) for part in found}) > 1:
        return ordered
    prefix, first, suffix = found[0].groups()
    if re.search(r"\d[-./]$", prefix):  # A date or a decimal, whose last number is no count.
        return ordered
    named = {int(part[2]): part[0] for part in found}
    low, high = min(named), max(named)
    if len(named) < len(ordered):
        return ordered
    if high - low + 1 > 2 * len(taken) + _SPARE_STEPS:
        if prefix[-1:] not in ("", ":") or suffix:
            return ordered
        raise DataError(
            f"Whole numbers count steps, but only {len(named):,} of the {high - low + 1:,} steps "
            f"from {low} to {high} occur.",
            span,
            _ORDER_REMEDY,
        )
    limits.enforce(high - low + 1, limits.STEPS, "steps", "Use coarser steps.", span)
    digits = len(first) if first.startswith("0") else 0
    names = (named.get(step, f"{prefix}{step:0{digits}}{suffix}") for step in range(low, high + 1))
    own = set(ordered)
    return [name for name in names if name in own or name not in taken]


def by_rank(
    labels: Sequence[str], places: Mapping[str, str], order: Sequence[str], span: Span
) -> list[str]:
    """Labels sorted by their places, which come in the given order."""
    holder: dict[str, str] = {}
    for name in labels:
        if (other := holder.setdefault(places[name], name)) != name:
            raise DataError(
                f"Levels `{other}` and `{name}` share the place {places[name]}.",
                span,
                "Give each its own place, or separate their runs with `series=`.",
            )
    return [holder[place] for place in order if place in holder]
