"""Codes with value labels, as SPSS, Stata and R's haven keep them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.levels import NUMBER, Labelled, as_categories, label

# `No response` is left out: in a trial it is an outcome.
_NO_ANSWER = re.compile(
    r"refus(ed|al)( to answer)?|(no|not|declined?|prefer(red)? not)( to)? (answer(ed)?|say)"
    r"|not (asked|ascertained|stated|recorded)|(system |user )?missing( data| value)?"
    r"|(valid |legitimate )?skip|niu|not in universe|inap"
    r"|n/a|nan|keine angabe|(antwort )?verweigert|refus|sans réponse|no contesta"
)
# These may be answers in their own right, but they are no end of a scale.
_NO_OPINION = re.compile(
    r"do ?n[o'’]?t know|dk|(\w+ )?(not |in)applicable|iap|unknown|no opinion|not available|skipped"
    r"|can(no|'|’)t (say|choose)|(not |un)sure|undecided|weiss nicht|ne sait pas|no sabe"
)
# `Not sure` is the low end of a scale that rises to `Very sure`.
_GRADED = re.compile(r"sure\b|applicable|know|decided|available")
# `4 - worst` and `4+` show the number 4, and `4 to 6` none.
_LEADING_NUMBER = re.compile(r"-?\d+(\.\d+)?(?!\d|\s*([-–.,/]|to|or)\s*\d)", re.ASCII)
# Two answers whose order goes without saying.
_PAIRS = (
    ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("wrong", "right"),
    ("incorrect", "correct"), ("wrong", "correct"), ("fail", "pass"), ("disagree", "agree"),
    ("nein", "ja"), ("non", "oui"), ("no", "sí"),
)  # fmt: skip


def labelled(
    codes: pd.Series, labels: Mapping[Any, str], missing: Iterable[tuple[Any, Any]] = ()
) -> pd.Series:
    """A category for each code, in their order. `missing` has the ranges that mean no answer."""
    as_meant = Convention.VALUES_AS_WRITTEN.in_force
    for low, high in missing if labels or as_meant else ():
        codes = codes.mask(codes.between(low, high))
        labels = {code: name for code, name in labels.items() if not low <= code <= high}
    used = set(codes.dropna().unique()) - {""}
    if not used or not labels or not (as_meant or used <= labels.keys()):
        return codes
    is_ordered = pd.api.types.is_numeric_dtype(codes)
    names = {code: labels.get(code, "").strip() for code in sorted(used | labels.keys())}
    void = _void(names, is_ordered) if as_meant else set()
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
    if not as_meant:
        merged = list(dict.fromkeys(labels[code] for code in kept))
        return codes.map(labels).astype(pd.CategoricalDtype(merged, is_ordered))
    levels = _told_apart({code: names[code] for code in kept}, void)
    places = pd.Index(kept).get_indexer(codes)
    return pd.Series(pd.Categorical.from_codes(places, levels, is_ordered), codes.index)


def _void(names: Mapping[Any, str], ordered: bool) -> set[str]:
    """The labels of no answer. A scale from `Unknown`, by bare codes, to `Famous` has none."""
    void = set(no_answers([*names.values()], ordered))
    if ordered and set(names.values()) - void - {""}:
        anchors = (x for code, x in names.items() if "" in map(names.get, (code - 1, code + 1)))
        void -= {name for name in anchors if not _says(_NO_ANSWER, name)}
    return void


def _are_categories(has_label: list[bool]) -> bool:
    """A scale with labels at only some points, such as its ends and middle, is still numbers."""
    is_mostly = sum(has_label) > len(has_label) / 2 and any(map(all, pairwise(has_label)))
    return all(has_label) or is_mostly


def _told_apart(names: Mapping[Any, str], void: set[str]) -> pd.Index:
    """A code stands in for a blank label, and follows a repeated one."""
    uses = Counter(name or label(code) for code, name in names.items())
    texts = [
        label(code) if not name else name if uses[name] == 1 else f"{name} ({label(code)})"
        for code, name in names.items()
    ]
    codes = list(map(label, names))
    # Where 1 is labelled `0`, the number that the user sees is not the code.
    if any(NUMBER.fullmatch(x) and label(float(x)) != y for x, y in zip(texts, codes, strict=True)):
        codes = _numbers_shown(dict(zip(names, texts, strict=True)), void)
    return as_categories(list(map(Labelled, texts, codes)) if codes else texts)


def _numbers_shown(texts: Mapping[Any, str], void: set[str]) -> list[str]:
    """The numbers that labels such as `None`, `1`, `2`, `3 - worst` stand for, if they all do."""
    shown = {code: float(x[0]) for code in texts if (x := _LEADING_NUMBER.match(texts[code]))}
    shown |= {code: code for code in texts if texts[code] in void}
    for code in texts.keys() - shown.keys():
        if isinstance(code, str) or re.search(r"\d", texts[code]):
            return []
        for side in (-1, 1):
            near, far = (texts.get(code + steps * side, "") for steps in (1, 2))
            if near.isdecimal() and far.isdecimal() and int(far) - int(near) == side:
                shown[code] = int(near) - side
    return [label(shown[code]) for code in texts] if len(shown) == len(texts) else []


def _words(name: str) -> str:
    """Labels are often numbered, as in `9. Refused`, but `0 missing` is a count."""
    if re.match(r"\d+(\+| missing$)", name, re.I):
        return name
    return re.sub(r"^[\W\d]+|[\W\d]+$", "", name).casefold()


def _says(pattern: re.Pattern[str], name: str) -> bool:
    """Labels may be joined, as in `Refused/don't know`."""
    return any(map(pattern.fullmatch, re.split(r"(?<=\w\w) ?[/,;] ?| or ", _words(name))))


def as_pair(levels: Sequence[str]) -> tuple[str, ...] | None:
    """Answers such as yes and no, from the lower to the higher."""
    words = {_words(x) if isinstance(x, Labelled) else x.casefold(): x for x in levels}
    pair = next((each for each in _PAIRS if words.keys() <= set(each)), ())
    found = tuple(words[word] for word in pair if word in words)
    return found if len(found) == len(levels) else None


def no_answers(labels: Sequence[str], ordered: bool) -> list[str]:
    """The labels that say that there is no answer, provided that two others are left."""

    def is_off_the_scale(name: str) -> bool:
        if not _says(_NO_OPINION, name):
            return False
        others = " ".join(x for x in rest if x and not _says(_NO_OPINION, x))
        return not set(_GRADED.findall(name.lower())) & set(_GRADED.findall(others.lower()))

    found = [name for name in labels if name and _says(_NO_ANSWER, name)]
    rest = [name for name in labels if name not in found]
    for end in (0, -1) if ordered else ():
        while rest and is_off_the_scale(rest[end]):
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
