"""Linear predictors: each part's terms, by kind, bound across the parts that share them."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import FUNCTIONS
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError, suggest
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.predictors import Predictor
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.nodes import Call, Name, Node
from formulaic_bayes.syntax.terms import INTERCEPT, Group, Term
from formulaic_bayes.terms.base import PredictorTerm, columns_in
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.coefficients import add_coefficients
from formulaic_bayes.terms.grouping import GROUPING_CALLS
from formulaic_bayes.terms.groups.term import GroupTerm
from formulaic_bayes.terms.monotonic import Monotonic
from formulaic_bayes.terms.offset import Offset
from formulaic_bayes.terms.pooling.term import Pool
from formulaic_bayes.terms.smooths.term import GaussianProcess, Spline

TERMS: dict[str, Callable[[Call, Table], PredictorTerm]] = {
    "mo": Monotonic,
    "s": Spline,
    "gp": GaussianProcess,
    "pool": Pool,
    "offset": Offset,
    **dict.fromkeys(GROUPING_CALLS, GroupTerm),
}
"""The terms that are written as calls, by name."""

type Unknown = Callable[[list[Term]], PredictorTerm]
"""Reads those of a part's terms that hold one latent variable, alone or times columns."""


@dataclass
class Terms:
    """One part's terms: design columns, and the rest. Those under one key are bound together."""

    plain: list[Term] = field(default_factory=list)
    special: list[tuple[Hashable, PredictorTerm]] = field(default_factory=list)
    _distinct: set[frozenset[Node]] = field(default_factory=set)

    @classmethod
    def read(
        cls,
        terms: Sequence[tuple[Term, Hashable]],
        table: Table,
        unknowns: Mapping[Name, Unknown],
        families: Collection[str],
    ) -> Terms:
        """Each term comes with the statement that it is from."""
        found, latent = cls(), dict[Name, list[Term]]()
        for term, statement in terms:
            if unknown := _unknown_in(term, unknowns):
                latent.setdefault(unknown, []).append(term)
                continue
            specials = [(node, x) for node in term if (x := _special(node, table, families))]
            if not specials:
                found.add_plain(INTERCEPT if _spells_intercept(term, table) else term)
            for node, special in specials:
                if len(term) > 1:
                    cause = f"`{node}` cannot be in an interaction."
                    raise FormulaError(cause, node.span, special.in_interaction)
                found.special.append((special.tie or (statement, term), special))
        found.special[:0] = [(name, unknowns[name](own)) for name, own in latent.items()]
        # One term may bring a column that another then need not.
        brought = [term for _, special in found.special for term in special.join(found.plain)]
        for _, special in found.special:
            for term in special.join([*found.plain, *brought]):
                found.add_plain(term)
        return found

    def add_plain(self, term: Term) -> None:
        """Terms stay distinct, and in order of degree."""
        if frozenset(term) not in self._distinct:
            self._distinct.add(frozenset(term))
            insort(self.plain, term, key=len)

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        plain = [(name, Need.ALWAYS) for name in columns_in(self.plain, table)]
        return plain + [each for _, special in self.special for each in special.required(table)]


def add_predictors(builder: Builder, parts: Sequence[tuple[Part, Terms]]) -> dict[str, Ref]:
    """Each part's predictor, by its name."""
    sharing_a_design: dict[tuple[tuple[Term, ...], bytes], list[Part]] = {}
    together: dict[Hashable, list[tuple[PredictorTerm, Part]]] = {}
    for part, terms in parts:
        for key, special in terms.special:
            builder.factors += special.factors()
            if special.precedes_coefficients:
                with builder.among_rows_of(part.response):
                    special.bind(builder, [(special, part)])
            else:
                together.setdefault(key, []).append((special, part))
        if any(special.replaces_intercept for _, special in terms.special):
            part.covariates = terms.plain
        elif terms.plain:
            rows = builder.own.get(part.response, builder.table).counts.tobytes()
            sharing_a_design.setdefault((tuple(terms.plain), rows), []).append(part)
    _check_count(len(together))
    for (plain, _), sharers in sharing_a_design.items():
        with builder.among_rows_of(*(part.response for part in sharers)):
            add_coefficients(builder, sharers, list(plain))
    for uses in together.values():
        with builder.among_rows_of(*(part.response for _, part in uses)):
            uses[0][0].bind(builder, uses)
    bound = [uses[0][0] for uses in together.values()]
    for finish in dict.fromkeys(each.finish for each in bound):
        finish(builder, bound, [part for part, _ in parts])
    return {part.name: _add_predictor(builder, part) for part, _ in parts}


def _add_predictor(builder: Builder, part: Part) -> Ref:
    _check_count(len(part.terms) - 1)
    if not part.terms:
        part.add(builder.rows("zeros", lambda table: np.zeros(len(table))), "0")
    linked = part.link.of(part.stretch.undone(part.name))
    equation = f"{linked} = {' + '.join(dict.fromkeys(part.written))}"
    name = f"{part.name}.predictor"
    return builder.add(Predictor, name, tuple(part.terms), *part.typical, equation=equation)


def _check_count(count: int) -> None:
    what = "group terms, curves and offsets"
    limits.enforce(count, limits.SPECIAL_TERMS, what, "Use fewer, or merge some columns.")


def _spells_intercept(term: Term, table: Table) -> bool:
    """As in brms's `0 + Intercept`."""
    return list(map(str, term)) == ["Intercept"] and "Intercept" not in table


def _unknown_in(term: Term, unknowns: Collection[Name]) -> Name | None:
    nodes = (each.effects if isinstance(each, Group) else each for each in term)
    held = [x for node in nodes for x in node.walk() if isinstance(x, Name) and x in unknowns]
    if len(held) > 1 or (held and held[0] not in term):
        remedy = f"Write `{held[0]}`, or an interaction with columns such as `{held[0]}:x`."
        raise FormulaError("A trait enters a formula linearly.", held[-1].span, remedy)
    return held[0] if held else None


def _special(node: Node, table: Table, families: Collection[str]) -> PredictorTerm | None:
    inner = node.effects.walk() if isinstance(node, Group) else islice(node.walk(), 1, None)
    for call in (x for x in inner if isinstance(x, Call) and x.name in TERMS):
        if call.name not in (*FUNCTIONS, *GROUPING_CALLS, *table.functions):
            cause = f"`{call.name}()` can only be a term of its own."
            remedy = f"Write `... + {call}`. A curve for each level of a factor is `s(x, by=g)`."
            raise FormulaError(cause, call.name_span, remedy)
    if isinstance(node, Group):
        return GroupTerm(node, table)
    if not isinstance(node, Call) or node.name in table.functions:
        return None
    if node.name in TERMS:
        return TERMS[node.name](node, table)
    if node.name in FUNCTIONS:
        return None
    dialects.refuse_call(node)
    known = [*FUNCTIONS, *TERMS, *families, *table.functions]
    cause = f"There is no function or family `{node.name}`."
    raise FormulaError(cause, node.name_span, suggest(node.name, known, "choices"))
