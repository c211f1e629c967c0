"""Codes with value labels, as SPSS, Stata and R's haven keep them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from formulaic_bayes.data.levels import NUMBER, Labelled, as_categories, label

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


def labelled(
    codes: pd.Series, labels: Mapping[Any, str], missing: Iterable[tuple[Any, Any]] = ()
) -> pd.Series:
    """A category for each code, in their order. `missing` has the ranges that mean no answer."""
    for low, high in missing:
        codes = codes.mask(codes.between(low, high))
        labels = {code: name for code, name in labels.items() if not low <= code <= high}
    used = set(codes.dropna().unique()) - {""}
    if not used or not labels:
        return codes
    is_ordered = pd.api.types.is_numeric_dtype(codes)
    names = {code: labels.get(code, "").strip() for code in sorted(used | labels.keys())}
    void = set(no_answers([*names.values()], is_ordered))
    answers = [code for code in names if code in used and names[code] not in void]
    if not _are_categories([code in labels for code in answers]):
        return codes.where(codes.isin(answers))
    kept = [code for code in names if code in used or names[code] not in void]
    if is_ordered:
        # An unused code that stands apart, such as 9 beside 1 to 5, is no step of the scale.
        low, high = min(answers or used), max(answers or used)
        while low - 1 in kept:
            low -= 1
        while high + 1 in kept:
            high += 1
        kept = [code for code in kept if low <= code <= high or code in used]
    levels = _told_apart({code: names[code] for code in kept})
    places = pd.Index(kept).get_indexer(codes)
    return pd.Series(pd.Categorical.from_codes(places, levels, is_ordered), codes.index)


def _are_categories(has_label: list[bool]) -> bool:
    """A scale with labels at only some points, such as its ends and middle, is still numbers."""
    is_mostly = sum(has_label) > len(has_label) / 2 and any(map(all, pairwise(has_label)))
    return all(has_label) or is_mostly


def _told_apart(names: Mapping[Any, str]) -> pd.Index:
    """A code stands in for a blank label, and follows a repeated one."""
    uses = Counter(name or label(code) for code, name in names.items())
    texts = [
        label(code) if not name else name if uses[name] == 1 else f"{name} ({label(code)})"
        for code, name in names.items()
    ]
    codes = list(map(label, names))
    # Where 1 is labelled `0`, the number that the user sees is not the code.
    if any(NUMBER.fullmatch(x) and label(float(x)) != y for x, y in zip(texts, codes, strict=True)):
        return as_categories(texts)
    return as_categories(list(map(Labelled, texts, codes)))


def no_answers(labels: Sequence[str], ordered: bool) -> list[str]:
    """The labels that say that there is no answer, provided that two others are left."""

    def says(pattern: re.Pattern[str], name: str) -> bool:
        """Labels are often numbered or joined, as in `9. Refused/don't know`."""
        parts = re.split(r"(?<=\w\w) ?[/,;] ?| or ", re.sub(r"^[\W\d]+|[\W\d]+$", "", name))
        return any(pattern.fullmatch(part.casefold()) for part in parts)

    found = [name for name in labels if name and says(_NO_ANSWER, name)]
    rest = [name for name in labels if name not in found]
    for end in (0, -1) if ordered else ():
        while rest and says(_NO_OPINION, rest[end]):
            found.append(rest.pop(end))
    return found if len(rest) > 1 else []


def emptying(column: object, codes: Sequence[str]) -> str:
    """The remedy for codes that stand for missing values."""
    name = str(column).strip("`")
    listed = ", ".join(code if NUMBER.fullmatch(code) else f'"{code}"' for code in codes)
    return (
        f'Empty those cells, as `fb.read_table(data, missing={{"{name}": [{listed}]}})` and '
        f'`--missing "{name}={codes[0]}"` do.'
    )
