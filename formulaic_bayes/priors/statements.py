"""`prior` statements, matched to parameters: the most specific statement wins."""

from __future__ import annotations

import math
from dataclasses import replace

from formulaic_bayes import limits
from formulaic_bayes.errors import PriorError, listing, suggest
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.labels import Entry, Labels
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.priors import ELEMENTWISE, FORMS, JOINT, SHRINKING, Prior
from formulaic_bayes.priors.horseshoe import add_horseshoes
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.arguments import Arguments, items, number
from formulaic_bayes.syntax.nodes import Call, Name, Node, PriorStatement

_LABEL, _QUANTITY, _PATTERN, _PART_COEF, _COEF = range(5)
_VARIADIC = ("dirichlet", "inv_wishart")


def apply_priors(graph: Graph, statements: list[PriorStatement]) -> Graph:
    settable = Labels(entry for node in graph.of_kind(Parameter) for entry in _targets(node))
    claims: dict[Entry, list[tuple[int, PriorStatement]]] = {}
    for statement in statements:
        read_prior(statement)
        rank, entries = _match(statement, settable, graph)
        for entry in entries:
            claims.setdefault(entry, []).append((rank, statement))
    chosen: dict[str, dict[int, PriorStatement]] = {}
    for entry, rivals in claims.items():
        best = min(rank for rank, _ in rivals)
        winner, *tied = (statement for rank, statement in rivals if rank == best)
        if tied:
            both = f"`{winner}` and `{tied[0]}` both set `{entry.label}`"
            cause = f"{both}, and neither is more specific."
            raise PriorError(
                cause, tied[0].span, f"Remove one, or add `prior {entry.label} ~ ...`."
            )
        chosen.setdefault(entry.node, {})[entry.index] = winner
    graph = graph.with_nodes(
        _set(node, chosen.get(node.name, {})) for node in graph.of_kind(Parameter)
    )
    spans = {
        name: statement.value.span
        for name, winners in chosen.items()
        for statement in winners.values()
        if read_prior(statement).is_scaled
    }
    return add_horseshoes(graph, spans)


def read_prior(statement: PriorStatement) -> Prior:
    node = statement.value
    if statement.operator == "=":
        if isinstance(node, Call) or not math.isfinite(value := number(node)):
            remedy = "Use `=` for a finite number, and `~` for a distribution."
            raise PriorError(f"`{node}` is not a value to fix.", node.span, remedy)
        return Prior("fixed", (value,), default=False)
    forms = ELEMENTWISE | JOINT | SHRINKING
    if isinstance(node, Name):
        node = Call(node.name, (), span=node.span)
    if not isinstance(node, Call):
        remedy = f"To fix the value, write `prior {statement.target.value} = {node}`."
        raise PriorError(f"`{node}` is not a distribution.", node.span, remedy)
    if node.name not in forms:
        remedy = dialects.DISTRIBUTIONS.get(node.name) or suggest(node.name, forms, "distributions")
        raise PriorError(f"There is no distribution `{node.name}`.", node.name_span, remedy)
    form = forms[node.name]
    dialects.refuse_arguments(node)
    arguments = Arguments(node, form.arguments, variadic=node.name in _VARIADIC)
    if node.name == "dirichlet":
        listed = (*items(arguments["alpha"]), *arguments.rest)
        values = [_argument(node, "alpha", each) for each in listed]
    else:
        values = [
            form.defaults[name]
            if name in form.defaults and name not in arguments
            else _argument(node, name, arguments[name])
            for name in form.arguments
        ]
        values += [
            _argument(node, "scale", each) for rest in arguments.rest for each in items(rest)
        ]
    return Prior(node.name, tuple(values), default=False)


def _argument(prior: Call, name: str, node: Node) -> float:
    form, value = FORMS[prior.name], number(node)
    is_positive = name in (*form.positive, "scale")
    if not math.isfinite(value) or (is_positive and value <= 0):
        must = "positive and finite" if is_positive else "finite"
        remedy = f"Write `{prior.name}({', '.join(form.arguments)})`."
        raise PriorError(f"The {name} must be {must}.", node.span, remedy)
    if is_positive and not limits.MAGNITUDE**-2 < value < limits.MAGNITUDE**2:
        remedy = "To fix a value use `=`, and for no prior at all use `flat`."
        raise PriorError(f"The {name} is too extreme to compute with.", node.span, remedy)
    return value


def _targets(node: Parameter) -> list[Entry]:
    if node.joint:
        return [Entry(node.name, 0, node.labels.quantity, node.labels.quantity)]
    return node.labels.entries(node.name)


def _match(statement: PriorStatement, settable: Labels, graph: Graph) -> tuple[int, list[Entry]]:
    target = statement.target.value
    slopes = [
        entry
        for node in graph.of_kind(Parameter)
        if node.labels.is_of_coefficients and target in ("coef", "*.coef", node.labels.quantity)
        for entry in _targets(node)
        if entry.label != node.labels.quantity.removesuffix("coef") + "Intercept"
    ]
    labels = [entry.label for entry in settable.named(target)]
    # `coef` is tried first, since a column of that name is labelled with backticks.
    matches = {
        _COEF if target in ("coef", "*.coef") else _PART_COEF: slopes,
        # Two blocks on one grouping each have a `cor`.
        _LABEL: [each for each in settable.entries if each.label in labels],
        _QUANTITY: settable.of_quantity(target),
        _PATTERN: settable.matching(target),
    }
    for rank, entries in matches.items():
        if entries:
            return rank, entries
    can_set = (
        f"These can be set: {listing(dict.fromkeys(e.quantity for e in settable.entries), 40)}."
    )
    if graph.all_labels.find(target):
        cause = f"`{target}` follows from other parameters, so it cannot have a prior of its own."
        raise PriorError(cause, statement.target.span, can_set)
    hint = suggest(target, settable.names(), "labels")
    if settable.matching(f"*.{target}"):
        hint = f"Did you mean `*.{target}`?"
    hint = dialects.PRIOR_CLASSES.get(target, hint)
    remedy = f"{hint} {can_set}" if "?" in hint else can_set
    raise PriorError(f"No parameter matches `{target}`.", statement.target.span, remedy)


def _set(node: Parameter, statements: dict[int, PriorStatement]) -> Parameter:
    if node.joint and statements:
        prior = read_prior(statements[0])
        try:
            return replace(
                node, priors=node.joint.spell_out(prior), joint=replace(node.joint, prior=prior)
            )
        except ValueError as reason:
            cause = f"`{node.labels.quantity}` cannot have this prior."
            raise PriorError(cause, statements[0].value.span, str(reason)) from None
    priors = list(node.priors)
    for at, statement in statements.items():
        priors[at] = _checked(read_prior(statement), node, statement)
    for at, error in node.needs_prior.items():
        if priors[at].default or priors[at].name == "flat":
            raise error
    # A prior that the user gives the intercept is for the intercept as reported.
    return replace(node, priors=tuple(priors), centre=None if 0 in statements else node.centre)


def _checked(prior: Prior, node: Parameter, statement: PriorStatement) -> Prior:
    target, span = statement.target.value, statement.value.span
    if prior.name in JOINT:
        remedy = f"Use one of: {listing(ELEMENTWISE)}."
        whole = "a simplex" if prior.name == "dirichlet" else "a matrix"
        raise PriorError(f"`{prior.name}` is for {whole}, which `{target}` is not.", span, remedy)
    lower, upper = prior.cut_to(*node.bounds)
    if not (lower < prior.arguments[0] < upper if prior.name == "fixed" else lower < upper):
        remedy = f"It lies strictly between {node.bounds[0]:g} and {node.bounds[1]:g}."
        raise PriorError(f"This prior allows no value that `{target}` can take.", span, remedy)
    return prior
