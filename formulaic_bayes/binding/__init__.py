"""A syntax tree and a table to a model graph."""

from __future__ import annotations

from collections import Counter

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.binding.own_functions import calls_made
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.items.measurement import MeasurementBinder
from formulaic_bayes.items.signs import without_needless_cuts
from formulaic_bayes.priors.statements import apply_priors
from formulaic_bayes.responses.residual_correlation import correlate_residuals
from formulaic_bayes.responses.response import ResponseBinder, mask_missing_rows
from formulaic_bayes.responses.rows import choose_rows
from formulaic_bayes.responses.statements import ResponseStatement, classify
from formulaic_bayes.rules.family import RuleFamily, Rules
from formulaic_bayes.rules.statement import RuleBinder
from formulaic_bayes.syntax.nodes import Name, PriorStatement, Program, Relation, Rule
from formulaic_bayes.terms.builder import Builder, Need
from formulaic_bayes.terms.predictors import add_predictors


def bind(program: Program, table: Table) -> Bound:
    rules, formulas = Rules.read(program.of_kind(Rule)), _formulas(program)
    measurer = None
    if any(each.operator == "=~" for each in formulas):
        measurer = MeasurementBinder(program, formulas, table)
    units = measurer.table if measurer else table
    statements = classify(measurer.formulas if measurer else formulas, units, rules)
    limits.enforce(len(statements), limits.RESPONSES, "responses", "Fit them in smaller sets.")
    learning = measurement = None
    if learner := _rule_binder(statements, table, measurer):
        required = [(name, Need.ALWAYS) for name in learner.required]
        learner.sequencing.refuse_broken_runs(table, learner.required)
        builder, rows = _start(program, table, required, [])
        responses = [learning := learner.bind(builder)]
    else:
        if measurer:
            measurer.take_uses(statements)
        binders = [ResponseBinder(each, units, len(statements) > 1) for each in statements]
        required = measurer.required() if measurer else []
        if not Convention.ROWS_BY_RESPONSE.in_force:
            required += [column for binder in binders for column in binder.rows.required]
        builder, rows = _start(program, units, required, binders, keep_empty=bool(measurer))
        predictors = _add_predictors(builder, binders, measurer)
        responses = [binder.close(builder, predictors) for binder in binders]
        if measurer:
            items, measurement = measurer.close(builder, predictors)
            responses += items

    covarying = [each for each in program.of_kind(Relation) if each.operator == "~~"]
    correlate_residuals(builder, responses, covarying)
    for response in responses:
        # A new person who lacks a response still has a likelihood and a score.
        mask_missing_rows(builder, response, always=measurer is not None)
    graph = Graph(tuple(builder.nodes))
    _refuse_repeated_labels(graph)
    return Bound(
        without_needless_cuts(apply_priors(graph, program.of_kind(PriorStatement))),
        table,
        builder.table,
        rows,
        tuple(responses),
        tuple(required),
        tuple(builder.encoders),
        tuple(builder.grids),
        tuple(dict.fromkeys(builder.notes)),
        tuple(builder.pools),
        learning,
        measurement,
        tuple(calls_made(program, builder.table)),
        frozenset(builder.factors),
    )


def _add_predictors(
    builder: Builder, binders: list[ResponseBinder], measurer: MeasurementBinder | None
) -> dict[str, Ref]:
    """All at once, because group effects may be tied across responses and traits."""
    parts = measurer.open_parts(builder) if measurer else []
    for binder in binders:
        with builder.among_rows_of(binder.statement.name):
            parts += (own := binder.open_parts(builder))
            if measurer:
                measurer.add_uses(builder, binder.statement, [part for part, _ in own])
    return dict(zip((part.name for part, _ in parts), add_predictors(builder, parts), strict=True))


def _start(
    program: Program,
    table: Table,
    shared: list[tuple[Name, Need]],
    binders: list[ResponseBinder],
    keep_empty: bool = False,
) -> tuple[Builder, np.ndarray]:
    own = [binder.rows for binder in binders]
    rows, used, account = choose_rows(table, (name for name, _ in shared), own, keep_empty)
    builder = Builder(table.take(rows), table, notes=[account], used=used)
    builder.prior_targets = [each.target.value for each in program.of_kind(PriorStatement)]
    for binder in binders:
        wanted = used[binder.statement.name]
        builder.weights[binder.statement.name] = binder.learn_weights(builder.table, wanted)
    return builder, rows


def _rule_binder(
    statements: list[ResponseStatement], table: Table, measurer: MeasurementBinder | None
) -> RuleBinder | None:
    for statement in statements:
        if isinstance(statement.family, RuleFamily):
            if measurer:
                cause = "A learning rule and a trait cannot be in one model."
                raise FormulaError(cause, statement.outcome.span, "Fit them apart.")
            for other in (each for each in statements if each is not statement):
                raise FormulaError(
                    f"`{other.name}` would be a second response, and a learning model has one.",
                    other.outcome.span,
                    "Fit it apart; `fit.states()` gives the rule's values as predictors.",
                )
            return RuleBinder(statement, statement.family, table)
    return None


def _formulas(program: Program) -> list[Relation]:
    formulas = [each for each in program.of_kind(Relation) if each.operator != "~~"]
    if not formulas:
        raise FormulaError(
            "The formula has no response.", remedy="Add a statement such as `y ~ x`."
        )
    return formulas


def _refuse_repeated_labels(graph: Graph) -> None:
    counts = Counter(entry.label for entry in graph.population_labels.entries)
    for label in (label for label, count in counts.items() if count > 1):
        raise FormulaError(
            f"Two terms would both be reported as `{label}`.",
            remedy="Remove one. A second slope on a group is written `(0 + x | g)`, and a second "
            "process on it needs a copy of the column.",
        )
