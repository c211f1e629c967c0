"""Reading the column that says how each row is censored. The codes are those of brms."""

from __future__ import annotations

import re

import numpy as np

from formulaic_bayes.data.arithmetic import Expression, columns_of, has_numbers, is_numeric, numbers
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values
from formulaic_bayes.errors import DataError
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node

LEFT, EXACT, RIGHT, INTERVAL = -1, 0, 1, 2
WORDS = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}
_SPELLINGS = {
    **{word[:length]: code for word, code in WORDS.items() for length in range(1, len(word) + 1)},
    **{str(code): code for code in WORDS.values()},
    "false": EXACT,
    "true": RIGHT,
}
# Words in a column's name. `cens` and `censor` say nothing: many tables use them for events.
_EVENT = re.compile(
    r"events?|evt|status|fustat|delta|outcome|died?|dead|deaths?|deceased|mortality|fail(ed|ure)?"
    r"|relapsed?|recur(red|rence)?|progress(ed|ion)|occurred|churn(ed)?"
)
_SEEN = re.compile("observed|obs|detect(ed)?|uncensored|exact")
_UNSEEN = re.compile("censored|alive|survived")
_OTHERWISE = re.compile("cens(or|oring)?|cnsr|no[nt]?|free|without|left|right|before|prior")


def censoring_codes(node: Node, table: Table) -> np.ndarray:
    values = raw_values(node, table)
    coded = Coded.of(values, node.span)
    known = [_SPELLINGS.get(label.casefold(), np.nan) for label in coded.labels]
    codes = np.array([*known, np.nan])[coded.codes]
    remedy = (
        "Use left, none, right and interval; or -1, 0, 1 and 2; or a test that is true of the rows "
        'censored on the right, as in `cens(status == "alive")`.'
    )
    cause = f"`{node}` must say how each row is censored"
    table.refuse(np.isnan(codes), values, cause, node.span, remedy)
    return codes.astype(np.int32)


def refuse_misread_events(addition: Node, outcome: Node, discrete: bool, table: Table) -> None:
    """Survival tables mark the events, as 1 among 0 or as 2 among 1, and `cens` marks the rest.

    A comparison says outright which rows are censored, so only plain arithmetic is doubted.
    """
    if not isinstance(addition, Call) or addition.name.removeprefix("resp_") != "cens":
        return
    arguments = Arguments(addition, ["x", "y2"])
    node = arguments["x"]
    names = set(columns_of(node, table))
    if len(names) != 1 or any(map(_is_explicit, node.walk())):
        return
    (name,) = names
    column = table.column(name)
    if not has_numbers(column) and not all(map(str.isdigit, Coded.of(column, name.span).labels)):
        return
    values, codes = numbers(name, table), Expression(node)(table, gaps=True)
    present = set(values[~np.isnan(values)])
    high = 2 if 2 in present else 1
    doubt = ""
    if (codes[values >= 2] == LEFT).any():
        doubt = f"is -1 where `{name}` is {values[codes == LEFT].max():g}: censored on the left"
    elif {high} <= present <= {high - 1, high} and "y2" not in arguments:
        if _contradicts(name, codes[values == high], codes[values == high - 1]):
            doubt = f"censors other rows than the name `{name}` suggests"
        elif not discrete and _ends_with_exact_rows(outcome, codes, table):
            doubt = f"takes the many rows at the very end of `{outcome}` for events"
    if doubt:
        raise DataError(
            f"`{addition}` {doubt}.",
            node.span,
            f"Say which rows are censored: `cens({name} == {high - 1})` if {high} marks an event "
            f"that was seen, or else `cens({name} == {high})`. For censoring on the left, negate "
            f"the test: `cens(-({name} == {high}))`.",
        )


def _is_explicit(node: Node) -> bool:
    is_test = isinstance(node, Chain) and node.operators[0][0] in "<>=!"
    return is_test or (isinstance(node, Call) and node.name != "I")


def _contradicts(name: Name, marked: np.ndarray, unmarked: np.ndarray) -> bool:
    """Whether the codes of the rows that a column does and does not mark belie its name."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.name)]

    def says(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, words))

    if says(_OTHERWISE):
        return False
    if says(_UNSEEN):
        return EXACT in marked
    if says(_EVENT):
        return bool((marked >= RIGHT).any() or (unmarked != RIGHT).any())
    return says(_SEEN) and bool((marked != EXACT).any())


def _ends_with_exact_rows(outcome: Node, codes: np.ndarray, table: Table) -> bool:
    """Many rows that share the last time, with censored ones before it, outlasted the study."""
    name = next(columns_of(outcome, table), None)
    if name is None or not is_numeric(table.column(name)):
        return False
    times = numbers(name, table)
    is_last = times == np.fmax.reduce(times)
    exact, censored = is_last[codes == EXACT], is_last[codes == RIGHT]
    return exact.sum() >= max(10, len(exact) / 2) and censored.sum() < len(censored) / 2
