"""`y1 ~~ y2`: Gaussian responses whose residuals are correlated."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError, Span, listing, suggest
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.graph.expressions import Ref, call
from formulaic_bayes.graph.labels import Plate
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.responses.binder import Binder, Scope
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.nodes import Name, Node, Relation, operands
from formulaic_bayes.terms.builder import Builder, Need
from formulaic_bayes.terms.groups.covariance import Block, correlation_factor


def read_correlations(scope: Scope) -> list[Binder]:
    return [CorrelationBinder(scope.take("~~"))]


@dataclass
class CorrelationBinder(Binder):
    """Rewrites the likelihoods of each set of responses that the statements link."""

    statements: list[Relation]
    stage = 2

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> list[Response]:
        for members in _linked(earlier, self.statements):
            _correlate(builder, members)
        return []


def _linked(responses: Sequence[Response], statements: list[Relation]) -> Iterator[list[Response]]:
    by_name = {response.name: response for response in responses}
    linked: list[set[str]] = []
    named: dict[frozenset[str], Span | None] = {}
    for statement in statements:
        left, right = (
            [_checked_name(node, by_name) for node in operands(side, "+")]
            for side in (statement.left, statement.right)
        )
        names = {*left, *right}
        named |= dict.fromkeys(map(frozenset, product(left, right)), statement.span)
        if len(names) == 1:
            remedy = "Name two responses. Each one's own spread is its `sigma`."
            raise FormulaError("`~~` joins a response to itself here.", statement.span, remedy)
        joined = names.union(*(each for each in linked if each & names))
        linked = [*(each for each in linked if not each & names), joined]
    for names in linked:
        members = [response for response in responses if response.name in names]
        _refuse_gaps(members, named)
        yield members


def _refuse_gaps(members: list[Response], named: dict[frozenset[str], Span | None]) -> None:
    """In lavaan a pair that is not named has no correlation, which one LKJ matrix cannot say."""
    for first, second in combinations(members, 2):
        if frozenset((first.name, second.name)) in named:
            continue
        a, b = first.outcome.node, second.outcome.node
        whole = " + ".join(str(each.outcome.node) for each in members)
        raise FormulaError(
            f"`{a}` and `{b}` are linked through other responses, and their own correlation "
            "cannot be held at zero.",
            next(span for pair, span in named.items() if first.name in pair),
            f"Add `{a} ~~ {b}`, or correlate every pair with `{whole} ~~ {whole}`.",
        )


def _checked_name(node: Node, responses: dict[str, Response]) -> str:
    name = node.name if isinstance(node, Name) else str(node)
    if name not in responses:
        cause = f"`~~` joins responses, and `{node}` is not one."
        raise FormulaError(cause, node.span, suggest(name, responses, "responses"))
    family, additions = responses[name].outcome.family, responses[name].outcome.additions
    remedy = "Tie the responses through a group effect instead: add `(1 | id | g)` to each."
    if type(family) is not Gaussian:
        cause = f"`~~` joins Gaussian responses, and `{node}` is `{family}`."
        raise FormulaError(cause, node.span, remedy)
    if all(each.replaces for each in additions):
        return name
    cause = f"`~~` cannot join `{node}`, which is weighted, censored or truncated."
    raise FormulaError(cause, node.span, remedy)


def _correlate(builder: Builder, responses: list[Response]) -> None:
    likelihoods = {node.name: node for node in builder.nodes if isinstance(node, Likelihood)}
    nodes = [likelihoods[response.node] for response in responses]
    names = Plate("response", tuple(response.name for response in responses))
    block = Block(builder, "residual", names, np.ones(len(names)), True, (), False)
    factor, _ = correlation_factor(block, eta=1)

    def gaps(table: Table) -> dict[str, np.ndarray]:
        present = np.column_stack([each.rows(table) for each in responses])
        patterns, pattern = np.unique(present, axis=0, return_inverse=True)
        return {"patterns": 1.0 * patterns.T, "pattern": pattern.astype(np.int32)}

    patterns = builder.arrays("residual", gaps, ["pattern"], Need.OUTCOME)
    for at, node in enumerate(nodes):
        earlier = tuple((each.distribution, each.observed) for each in nodes[:at])
        law = call(
            "responses.multivariate.Correlated", node.distribution, earlier, factor, **patterns
        )
        others = listing(name for name in names.levels if name != names.levels[at])
        builder.nodes[builder.nodes.index(node)] = replace(
            node,
            distribution=law,
            noise_of=nodes[0].name,
            equation=f"{node.equation}, its residual correlated with {others}",
        )
    builder.notes.append(
        f"{listing(names.levels)}: every pair of residuals is correlated, and each response's "
        "likelihood is given those before it that the row has."
    )
