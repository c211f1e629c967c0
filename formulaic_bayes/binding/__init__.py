"""A syntax tree and a table to a model graph."""

from __future__ import annotations

from collections import Counter

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.binding.own_functions import calls_made
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.items.measurement_model import read_traits
from formulaic_bayes.items.signs import without_needless_cuts
from formulaic_bayes.priors.statements import apply_priors
from formulaic_bayes.responses.binder import Scope
from formulaic_bayes.responses.regression import read_responses
from formulaic_bayes.responses.residual_correlation import read_correlations
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.rows import choose_rows
from formulaic_bayes.rules.statement import read_rules
from formulaic_bayes.syntax.nodes import PriorStatement, Program
from formulaic_bayes.terms.builder import Builder
from formulaic_bayes.terms.predictors import add_predictors

READERS = (read_rules, read_traits, read_responses, read_correlations)
"""Each takes its statements from the scope, may offer it families or terms, and returns binders."""


def bind(program: Program, table: Table) -> Bound:
    scope, priors = Scope(program, table), program.of_kind(PriorStatement)
    binders = [binder for read in READERS for binder in read(scope)]
    own = {each.rows.response: each.rows for each in binders if each.rows}
    if not own:
        remedy = "Add a statement such as `y ~ x`."
        raise FormulaError("The formula has no response.", remedy=remedy)
    shared = [column for each in binders for column in each.shared(scope.table)]
    if not Convention.ROWS_BY_RESPONSE.in_force:
        shared += [column for each in own.values() for column in each.required]
    rows, account = choose_rows(scope.table, shared, list(own.values()))

    builder = Builder(scope.table.take(rows), scope.table, notes=[account], own=own)
    builder.prior_targets = [each.target.value for each in priors]
    predictors = add_predictors(builder, [part for each in binders for part in each.open(builder)])
    responses: list[Response] = []
    for binder in sorted(binders, key=lambda each: each.stage):
        responses += binder.close(builder, predictors, responses)

    graph = Graph(tuple(builder.nodes))
    _refuse_repeated_labels(graph)
    return Bound(
        without_needless_cuts(apply_priors(graph, priors)),
        table,
        builder.table,
        rows,
        scope.layout,
        tuple(responses),
        tuple(shared),
        tuple(builder.encoders),
        tuple(builder.grids),
        tuple(dict.fromkeys(builder.notes)),
        tuple(builder.pools),
        tuple(calls_made(program, builder.table)),
        frozenset(builder.factors),
    )


def _refuse_repeated_labels(graph: Graph) -> None:
    counts = Counter(entry.label for entry in graph.population_labels.entries)
    for label in (label for label, count in counts.items() if count > 1):
        raise FormulaError(
            f"Two terms would both be reported as `{label}`.",
            remedy="Remove one. A second slope on a group is written `(0 + x | g)`, and a second "
            "process on it needs a copy of the column.",
        )
