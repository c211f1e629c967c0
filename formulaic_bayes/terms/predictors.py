"""Linear predictors: each part's terms, by kind, bound across the parts that share them."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import FUNCTIONS
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import FormulaError, suggest
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.nodes import Predictor
from formulaic_bayes.rules.library import BUILT_IN
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.nodes import Call, Name, Node, Number
from formulaic_bayes.syntax.terms import INTERCEPT, Group, Term
from formulaic_bayes.terms.base import Special
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.coefficients import add_coefficients
from formulaic_bayes.terms.groups.options import GROUPING_CALLS
from formulaic_bayes.terms.groups.term import GroupTerm
from formulaic_bayes.terms.monotonic import Monotonic
from formulaic_bayes.terms.offset import add_offset, is_offset
from formulaic_bayes.terms.pooling.term import Pool
from formulaic_bayes.terms.smooths.term import GaussianProcess, Spline

TERMS: dict[str, Callable[[Node, Table], Special]] = {
    "mo": Monotonic,
    "s": Spline,
    "gp": GaussianProcess,
    "pool": Pool,
}


@dataclass
class Terms:
    """One part's terms by kind. Special terms under the same key are bound together."""

    plain: list[Term] = field(default_factory=list)
    offsets: list[Node] = field(default_factory=list)
    special: list[tuple[Hashable, Special]] = field(default_factory=list)
    _distinct: set[frozenset[Node]] = field(default_factory=set)

    @classmethod
    def read(cls, terms: Sequence[tuple[Term, Hashable]], table: Table) -> Terms:
        """Each term comes with the statement that it is from."""
        found = cls()
        for term, statement in terms:
            specials = [_special(node, table) for node in term]
            unusual = [
                node for node, each in zip(term, specials, strict=True) if each or is_offset(node)
            ]
            if unusual and len(term) > 1:
                remedy = next(filter(None, specials), Special).in_interaction
                raise FormulaError(
                    f"`{unusual[0]}` cannot be in an interaction.", unusual[0].span, remedy
                )
            if not unusual:
                found.add_plain(INTERCEPT if _spells_intercept(term, table) else term)
            elif special := specials[0]:
                found.special.append((special.tie or (statement, term), special))
            else:
                found.offsets.append(term[0])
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
        nodes = [*(node for term in self.plain for node in term), *self.offsets]
        plain = [(name, Need.ALWAYS) for node in nodes for name in variable_columns(node, table)]
        return plain + [each for _, special in self.special for each in special.required(table)]


def add_predictors(builder: Builder, parts: Sequence[tuple[Part, Terms]]) -> list[Ref]:
    sharing_a_design: dict[tuple[tuple[Term, ...], bytes], list[Part]] = {}
    together: dict[Hashable, list[tuple[Special, Part]]] = {}
    for part, terms in parts:
        for node in terms.offsets:
            with builder.among_rows_of(part.response):
                add_offset(builder, part, node)
        if any(special.replaces_intercept for _, special in terms.special):
            part.covariates = terms.plain
        elif terms.plain:
            rows = builder.weights.get(part.response, builder.table.counts).tobytes()
            sharing_a_design.setdefault((tuple(terms.plain), rows), []).append(part)
        for key, special in terms.special:
            together.setdefault(key, []).append((special, part))
    _check_count(len(together))
    for (plain, _), sharers in sharing_a_design.items():
        with builder.among_rows_of(*(part.response for part in sharers)):
            add_coefficients(builder, sharers, list(plain))
    for uses in together.values():
        with builder.among_rows_of(*(part.response for _, part in uses)):
            uses[0][0].bind(builder, uses)
    bound = [uses[0][0] for uses in together.values()]
    builder.factors += [name for each in bound for name in each.factors()]
    for finish in dict.fromkeys(each.finish for each in bound):
        finish(builder, bound, [part for part, _ in parts])
    return [_add_predictor(builder, part) for part, _ in parts]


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


def _special(node: Node, table: Table) -> Special | None:
    if isinstance(node, Group):
        match node.grouping:
            case (Call(name) as grouping,) if name in GROUPING_CALLS:
                node = dialects.plain_group(node, grouping)
        return GroupTerm(node, table)
    if not isinstance(node, Call) or node.name in (*FUNCTIONS, *table.functions):
        return None
    if node.name in GROUPING_CALLS:
        intercept = Number(1.0, span=node.span)
        return _special(Group(intercept, None, (node,), True, span=node.span), table)
    if node.name in TERMS:
        return TERMS[node.name](node, table)
    dialects.refuse_call(node)
    known = [*FUNCTIONS, *GROUPING_CALLS, *TERMS, *FAMILIES, *BUILT_IN, *table.functions]
    cause = f"There is no function or family `{node.name}`."
    raise FormulaError(cause, node.name_span, suggest(node.name, known, "choices"))
