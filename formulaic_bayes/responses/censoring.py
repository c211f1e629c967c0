"""Reading the column that says how each row is censored. The codes are those of brms."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulaic_bayes.data.arithmetic import Arithmetic, columns_of, is_numeric, numbers
from formulaic_bayes.data.levels import Coded, Labelled, numbers_of, spelling
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import is_factor_call, raw_values, variable_columns
from formulaic_bayes.errors import DataError, DataWarning, listing, warn
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node, Text

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
WORDS = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}
_SPELLINGS = {
    **{word[:length]: code for word, code in WORDS.items() for length in range(1, len(word) + 1)},
    **{str(code): code for code in WORDS.values()},
    "false": EXACT,
    "true": RIGHT,
}
# Words in a column's name or labels. In a name, `cens` and `censor` often mark the events.
_HAPPENED = (
    r"events?|died?|dead|deaths?|deceased|fail(ed|ure)?|relapsed?|recur(red|rence)?"
    r"|progress(ed|ion)|occurred|churn(ed)?"
)
_EVENT = f"{_HAPPENED}|evt|status|fustat|delta|outcome|mortality"
_SEEN = "observed|obs|detect(ed)?|uncensored|exact"
_UNSEEN = "censored|alive|survived"
_OTHERWISE = "cens(or|oring)?|cnsr|no[nt]?|free|without|left|right|before|prior"
_MOST_STATUSES = 10
_NEGATED = re.compile(r"(?i)^[\W\d]*((did|has) )?(no[nt]?|never|without)\b|\bfree\b")


def censoring_codes(node: Node, table: Table) -> np.ndarray:
    values, codes = raw_values(node, table), _read_codes(node, table)
    remedy = (
        "Use left, none, right and interval; or -1, 0, 1 and 2; or a test that is true of the rows "
        'censored on the right, as in `cens(status == "alive")`.'
    )
    cause = f"`{node}` must say how each row is censored"
    table.refuse(np.isnan(codes), values, cause, node.span, remedy)
    return codes.astype(np.int32)


def _read_codes(node: Node, table: Table) -> np.ndarray:
    """NaN for a gap, and for what is no code."""
    coded = Coded.of(raw_values(node, table), node.span)
    known = [_SPELLINGS.get(label.casefold(), np.nan) for label in coded.labels]
    return np.array([*known, np.nan])[coded.codes]


def check_events(addition: Call, node: Node, outcome: Node, discrete: bool, table: Table) -> None:
    """Survival tables mark the events, as 1 among 0 or as 2 among 1, and `cens` marks the rest.

    A comparison says outright which rows are censored, so it earns at most a warning.
    """
    names = set(variable_columns(node, table))
    if len(names) != 1 or any(isinstance(x, Text) for x in node.walk()):
        return
    (name,) = names
    column = table.column(name)
    if column.nunique() > _MOST_STATUSES or name in columns_of(outcome, table):
        return
    coded, codes = Coded.of(column, name.span), _read_codes(node, table)
    values = numbers_of(x if isinstance(x, Labelled) else spelling(x) for x in coded.labels)
    codes[coded.codes < 0] = np.nan
    if np.isnan(values).any() or (values % 1).any() or np.isnan(codes).all():
        return
    status = _Status(name, coded, values)
    tests = [x for x in node.walk() if isinstance(x, Chain) and x.operators[0][0] in "<>=!"]
    calls = [x for x in node.walk() if isinstance(x, Call) and not is_factor_call(x)]
    is_explicit = bool(tests) or any(call.name != "I" for call in calls)
    doubt = ""
    if not is_explicit and LEFT in status.among(values >= 2, codes):
        value = values[coded.codes[codes == LEFT]].max()
        doubt = f"is -1 where `{name}` is {value:g}: censored on the left"
    elif status.belies_labels(codes):
        doubt = f"censors other rows than the labels of `{name}` suggest"
    elif is_explicit:
        for test in tests if len(values) > 1 else ():
            if np.ptp(Arithmetic(test)(table, gaps=True)[coded.codes >= 0]) == 0:
                doubt = f"tells no rows apart by `{test}`: `{name}` has {listing(coded.labels)}"
    elif len(addition.arguments) > 1:
        return  # With upper ends given, the codes are those of `cens`.
    elif INTERVAL in codes:
        doubt = f"takes 2 for an interval, which needs its upper end, as in `cens({node}, upper)`"
    elif not any(status.meanings) and status.belies_name(codes):
        doubt = f"censors other rows than the name `{name}` suggests"
    elif (
        status.marked is not None and not discrete and _ends_with_exact_rows(outcome, codes, table)
    ):
        doubt = f"takes the many rows at the very end of `{outcome}` for events"
    if doubt:
        remedy = status.remedy(quoted=not is_numeric(column))
        if not is_explicit:
            raise DataError(f"`{addition}` {doubt}.", node.span, remedy)
        warn(f"`{addition}` {doubt}. {remedy}", DataWarning)


@dataclass(frozen=True)
class _Status:
    """The column that `cens` reads. `values` has the number of each of its levels."""

    name: Name
    coded: Coded
    values: np.ndarray

    @cached_property
    def meanings(self) -> list[str]:
        """Whether each level's label says "event" or "censored"; empty if neither, or both."""

        def meaning(label: str) -> str:
            seen = _says(label, f"{_HAPPENED}|{_SEEN}")
            if seen == _says(label, f"{_UNSEEN}|living"):
                return ""
            return "censored" if seen == bool(_NEGATED.search(label)) else "event"

        return [meaning(x) if isinstance(x, Labelled) else "" for x in self.coded.labels]

    @cached_property
    def marked(self) -> np.ndarray | None:
        """Of two levels, the one of which the column's name is true: `Yes`, or else the higher."""
        is_yes = np.array([_says(x, "yes") for x in self.coded.labels])
        high = self.values.max()
        if high not in (1, 2) or self.values.min() < high - 1:
            return None
        return is_yes if is_yes.any() else self.values == high

    def among(self, levels: np.ndarray, by_row: np.ndarray) -> np.ndarray:
        return by_row[np.append(levels, False)[self.coded.codes]]

    def belies_labels(self, codes: np.ndarray) -> bool:
        """Of competing events, all but one may be censored."""
        events, rest = (
            self.among(np.array(self.meanings) == each, codes) for each in ("event", "censored")
        )
        return EXACT in rest or (RIGHT in events and EXACT not in events)

    def belies_name(self, codes: np.ndarray) -> bool:
        name = self.name.name
        if _says(name, _OTHERWISE):
            return False
        if self.marked is None:
            # Several kinds of event are no scale from left to right.
            are_kinds = len(self.values) > 2 and self.values.min() >= 0
            return bool(are_kinds and _says(name, _EVENT) and LEFT in codes)
        marked, unmarked = self.among(self.marked, codes), self.among(~self.marked, codes)
        if _says(name, _UNSEEN):
            return EXACT in marked
        if _says(name, _EVENT):
            return bool((marked >= RIGHT).any() or (unmarked != RIGHT).any())
        return _says(name, _SEEN) and bool((marked != EXACT).any())

    def remedy(self, quoted: bool) -> str:
        """The likeliest code of the event comes first. All the others are then censored."""
        marked = self.values == self.values.max() if self.marked is None else self.marked
        rank = [("censored", "", "event").index(each) for each in self.meanings]
        order = np.lexsort((self.values, marked, rank))[::-1]
        first, *others = (
            str(Text(self.coded.labels[at], span=self.name.span))
            if quoted
            else f"{self.values[at]:g}"
            for at in order[:4]
        )
        rest = "".join(f", `cens({self.name} != {x})` if {x} does" for x in others)
        return (
            f"Say which rows are censored: `cens({self.name} != {first})` if {first} marks the "
            f"event{rest}. For censoring on the left, negate the test: "
            f"`cens(-({self.name} == {first}))`."
        )


def _says(text: str, pattern: str) -> bool:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return any(re.fullmatch(pattern, word.lower()) for word in words)


def _ends_with_exact_rows(outcome: Node, codes: np.ndarray, table: Table) -> bool:
    """Many rows that share the last time, with censored ones before it, outlasted the study."""
    name = next(columns_of(outcome, table), None)
    if name is None or not is_numeric(table.column(name)):
        return False
    times = numbers(name, table)
    is_last = times == np.fmax.reduce(times)
    exact, censored = is_last[codes == EXACT], is_last[codes == RIGHT]
    return exact.sum() >= max(10, len(exact) / 2) and censored.sum() < len(censored) / 2
