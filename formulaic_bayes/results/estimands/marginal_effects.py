"""Average marginal effects: set a column for every row, predict, average, and take differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from formulaic_bayes.data.arithmetic import numbers
from formulaic_bayes.data.levels import Coded, crossed, label
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import is_factor_call
from formulaic_bayes.errors import UsageError, counted, listing, suggest
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.responses.additions import Weights
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.results.estimands.attendance import Attendance
from formulaic_bayes.results.estimands.predictors import (
    counted_values,
    fixed_values,
    levels,
    right_sides,
)
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction import regrouping
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.syntax.nodes import Chain, Name
from formulaic_bayes.terms.builder import Need
from formulaic_bayes.validation import listed

if TYPE_CHECKING:
    from formulaic_bayes.inference.cubature import Rule

_NOT_AVERAGED = {
    "keep": "with the effects of {} as fitted",
    "population": "with the effects of {} as fitted",
    "zero": "with the effects of {} at zero",
    "new": "with one new draw of the effects of {}",
}


class _Change(NamedTuple):
    """Each of `highs`, by label, against `low`. A slope has arrays by row, and divides by `per`."""

    low: Any
    highs: Mapping[str, Any]
    per: np.ndarray | None = None


def effect(
    fit: Fitted,
    column: str,
    *,
    kind: str | Sequence[str] = "mean",
    values: Sequence[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    groups: str = "population",
    members: Any = None,
    data: Any = None,
    prob: float = 0.95,
    seed: int | None = None,
    response: str | None = None,
) -> Estimates:
    """The average marginal effect of a column on the mean outcome, or on the parts in `kind`.

    That is each level against the reference, the higher of two values against the lower, the
    slope of a continuous column, or the later `values` against the first. `at` fixes other
    columns, `by` averages within strata, and `members` says what the rows would attend.
    Exchangeable groups' effects are integrated out, unless `groups` is another of `predict`'s.
    """
    model, posterior, at, by = fit.model, fit.posterior, fixed_values(at), listed(by) if by else []
    asked = (Question.of(model, response, each, groups, fit.seed_or(seed)) for each in listed(kind))
    questions = list(map(_expected, asked))
    bound = questions[0].bound
    questions = [
        each for question in questions for each in question.by_category().values() or [question]
    ]
    predictors = {name.name: name for name, need in bound.required if need != Need.OUTCOME}
    for each in (column, *at):
        if not isinstance(each, str) or each not in predictors:
            remedy = suggest(str(each), predictors, "predictors")
            raise UsageError(
                f"`{each}` is not a predictor of `{questions[0].response.name}`.", remedy=remedy
            )
    name = predictors[column]
    moving, named = regrouping.groupings_set(model, bound, name, [predictors[each] for each in at])
    questions = [replace(each, kept=named) for each in questions]
    table = max(questions, key=lambda question: len(question.needs)).rows_of(data)
    weights = _weights(questions[0], table)
    strata, counts = _strata(table, by), np.ones(len(table)) if weights is None else weights
    totals = np.bincount(strata.codes + 1, counts, len(strata.labels) + 1)[1:]
    for at_fault in np.flatnonzero(totals == 0):
        stratum = f" of the stratum `{strata.labels[at_fault]}`" * bool(by)
        cause = f"Every row{stratum} has a weight of zero."
        raise UsageError(cause, remedy="Give `data=` the rows to average over.")
    notes = [_averaged_over(questions[0], table, data is None, weights is not None, by)]
    used = np.flatnonzero(counts)
    table, strata = table.take(used), replace(strata, codes=strata.codes[used])
    rows = _Rows(table, strata, counts[used] / totals[strata.codes], moving)
    labels, draws = [], []
    for question, chosen in product(questions, product(*at.values())):
        settings = dict(zip(at, chosen, strict=True))
        change = _change(name, question, table.with_columns(settings), values)
        moved = [predictors[each] for each in settings] + [name] * (change.per is None)
        attendance = Attendance(question, moved, members)
        notes += attendance.notes()
        side = partial(rows.under, question, attendance, settings, column, change.per)
        low = side(change.low)
        prefix = "" if question.kind == "mean" else f"{question.kind}."
        fixed = [f"{each}={label(value)}" for each, value in settings.items()]
        for shown, high in change.highs.items():
            draws += list(_difference(low, side(high), posterior.pooled()))
            for stratum in strata.labels:
                given = ", ".join([*fixed, *([f"{':'.join(by)}={stratum}"] if by else [])])
                labels.append(f"{prefix}{name.name}[{shown}]" + (f" | {given}" if given else ""))
    if not isinstance(outcome := questions[0].response.outcome.node, Name):
        notes.append(f"Effects are on the scale of {outcome}.")
    return Estimates.of(np.reshape(draws, (-1, *posterior.shape)), labels, prob, notes)


def _expected(question: Question) -> Question:
    """Simulated outcomes would only add noise to their expectation, which for ratings is the score.

    A change passes through any traits, so those come from their population.
    """
    expectation = "score" if "score" in question.category_kinds else "mean"
    kind = expectation if question.kind == "response" else question.kind
    return replace(question, kind=kind, reads_answers=False)


def _weights(question: Question, table: Table) -> np.ndarray | None:
    """Those of `weights()`, if the response has any and the table has their columns."""
    outcome = question.response.outcome
    weighings = [each for each in outcome.additions if isinstance(each, Weights)]
    columns = (name for each in weighings for name, _ in each.required(table))
    return outcome.weights(table) if weighings and all(x.name in table for x in columns) else None


def _averaged_over(
    question: Question, table: Table, is_fitted: bool, is_weighted: bool, by: Sequence[str]
) -> str:
    """The table's line on the rows and the groups."""
    facts = [counted(len(table), "fitted row" if is_fitted else "given row")]
    facts += ["by their weights"] * is_weighted + [f"within each {':'.join(by)}"] * bool(by)
    treated: dict[str, dict[str, None]] = {}
    for block in question.graph.effects:
        is_averaged = question.population and block in question.population.blocks
        how = "and over the population of {}" if is_averaged else _NOT_AVERAGED[question.groups]
        name = "persons" if block.is_personal else block.grouping
        treated.setdefault(how, {})[name] = None
    facts += [how.format(listing(treated[how])) for how in sorted(treated)]
    return f"Averaged over {', '.join(facts)}."


def _change(name: Name, question: Question, table: Table, values: Any) -> _Change:
    """Each level against the reference, the higher of two values against the lower, or a slope."""
    if values is not None:
        if np.ndim(values) != 1 or len(values) < 2:
            raise UsageError("`values` needs two or more values.", remedy="Write `values=(0, 1)`.")
        low, *rest = values
        return _Change(low, {f"{label(high)} - {label(low)}": high for high in rest})
    value_of, order = levels(question, name)
    if order:
        low, *rest = order
        return _Change(value_of[low], {f"{high} - {low}": value_of[high] for high in rest})
    x, _ = counted_values(question, name)
    if len(distinct := np.unique(x)) == 2:
        low, high = distinct
        return _Change(low, {f"{label(high)} - {label(low)}": high})
    if any(
        is_factor_call(node) or (isinstance(node, Chain) and node.operators[0][0] in "<>=!")
        for node in right_sides(question.model)
        if name in node.walk()
    ):
        cause = f"The model jumps as `{name}` changes, so it has no slope."
        raise UsageError(cause, remedy="Name the values to compare, as in `values=(0, 3)`.")
    sd, x = float(np.std(x)) or 1.0, numbers(name, table)
    # A positive column may be under a log, which bends most where it is small.
    step = 1e-5 * (np.minimum(sd, x) if (x > 0).all() else np.full(len(x), sd))
    return _Change(x - step, {"per unit": x + step}, 2 * step)


def _strata(table: Table, by: Sequence[str]) -> Coded:
    if not by:
        return Coded(np.zeros(len(table), dtype=int), ("",))
    return crossed([Coded.of(table.column_named(each)) for each in by])


@dataclass(frozen=True)
class _Side:
    """One side of a comparison. `shares` is strata by rows: what each adds to each average."""

    question: Question
    table: Table
    encoded: Arrays
    shares: sparse.csc_array
    by_rule: dict[bytes, np.ndarray] = field(default_factory=dict)

    def average(self, draws: Arrays, rule: Rule | None) -> np.ndarray:
        """Strata by draws."""
        blocks = self.question.answers(self.table, self.encoded, draws, rule)
        return sum((self.shares[:, rows] @ block.T for rows, block in blocks), np.zeros(()))


def _difference(low: _Side, high: _Side, draws: Arrays) -> np.ndarray:
    """Both sides take the same points, which are as many as their difference needs."""

    def trial(rule: Rule, some: Arrays) -> tuple[np.ndarray, np.ndarray]:
        baseline = low.average(some, rule).T
        with np.errstate(invalid="ignore"):
            return high.average(some, rule).T - baseline, np.abs(baseline)

    rule = low.question.rule(trial, draws)
    if (key := rule.points.tobytes() if rule else b"") not in low.by_rule:
        low.by_rule[key] = low.average(draws, rule)
    return high.average(draws, rule) - low.by_rule[key]


@dataclass(frozen=True)
class _Rows:
    """The rows to average over, and each one's share of its stratum.

    A row keeps its groups, but for those of the `moving` groupings.
    """

    table: Table
    strata: Coded
    shares: np.ndarray
    moving: frozenset[str]

    def under(
        self,
        question: Question,
        attendance: Attendance,
        settings: Mapping[str, Any],
        column: str,
        per: np.ndarray | None,
        value: Any,
    ) -> _Side:
        """With the `settings`, and one more column at this value."""
        settings, has_history = {**settings, column: value}, question.response.unit is Unit.RUN
        origin, members = attendance.apply(self.table, settings, value, question.seed)
        table = replace(self.table.take(origin), members=members)
        if Need.GROUPS in question.needs or has_history:
            table = regrouping.in_own_groups(
                question.bound, table, self.moving, question.response.subject
            )
        table = table.with_columns({k: x[origin] if np.ndim(x) else x for k, x in settings.items()})
        encoded, places = question.encoded(table), np.arange(len(table))
        if question.population and not has_history:
            # Without their groups many rows may be alike, and integrals are worth not repeating.
            by_row = [name for name, each in question.graph.data.items() if each.by_row]
            cells = np.column_stack([encoded[name].reshape(len(table), -1) for name in by_row])
            _, first, places = np.unique(cells, return_index=True, return_inverse=True, axis=0)
            table, encoded = (
                table.take(first),
                {**encoded, **{x: encoded[x][first] for x in by_row}},
            )
        shares = self.shares / (1 if per is None else per) * len(self.table) / len(origin)
        strata = self.strata.codes[origin]
        entries = shares[origin] * (strata >= 0), (np.maximum(strata, 0), places)
        return _Side(
            question,
            table,
            encoded,
            sparse.csc_array(entries, (len(self.strata.labels), len(table))),
        )
