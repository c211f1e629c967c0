"""How large each parameter must be to matter, given the size of a rule's arguments.

This is dimensional analysis. Log magnitudes add under multiplication; things that are added or
compared are alike in magnitude; and what enters `softmax`, `exp` or `logistic` is of order
one. Those are linear equations, solved by least squares. So in `softmax(V / tau)`, with V learned
from rewards of about 50 points, tau is of order 50, and its default prior is built on that.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from formulaic_bayes.rules.declarations import Declarations
from formulaic_bayes.rules.translation import COMPARISONS
from formulaic_bayes.syntax.nodes import (
    Assignment,
    Call,
    Chain,
    Choose,
    Index,
    Keyword,
    Name,
    Node,
    Number,
    Parenthesised,
    Rule,
    Unary,
)

type _Form = np.ndarray
"""A log magnitude, as coefficients of the unknown ones and then a constant."""


def magnitudes(rule: Rule, declared: Declarations, sizes: Mapping[str, float]) -> dict[str, float]:
    """By parameter. One with two bounds, or that nothing ties to an argument, has magnitude 1."""
    unbounded = [name for name, ends in declared.bounds.items() if np.isinf(ends).any()]
    system = _System([*unbounded, *declared.states], sizes)
    for step in rule.steps:
        match step:
            case Choose(probabilities):
                system.of(probabilities)
            case Assignment("let", place, _, value):
                system.named[place.name] = system.of(value)
            case Assignment(_, _, "*=" | "/=", value):
                system.alike(system.one, value)
            case Assignment(_, place, _, value):
                system.alike(place, value)
    equations = np.array(system.equations)
    solution = np.linalg.lstsq(equations[:, :-1], -equations[:, -1])[0]
    found = dict(zip(unbounded, np.exp(solution.round(12)).tolist(), strict=False))
    return dict.fromkeys(declared.bounds, 1.0) | found


def is_temperature(rule: Rule, name: str) -> bool:
    """Whether the rule divides by this parameter."""
    values = [step.probabilities for step in rule.steps if isinstance(step, Choose)]
    values += [step.value for step in rule.steps if isinstance(step, Assignment)]
    chains = (node for value in values for node in value.walk() if isinstance(node, Chain))
    return any((sign, str(x)) == ("/", name) for chain in chains for sign, x in chain.steps)


class _System:
    def __init__(self, unknowns: list[str], sizes: Mapping[str, float]) -> None:
        *basis, self.constant = np.eye(len(unknowns) + 1)
        self.one = 0 * self.constant
        self.named = dict(zip(unknowns, basis, strict=True))
        self.named |= {name: math.log(size) * self.constant for name, size in sizes.items()}
        self.equations = [self.one]

    def alike(self, *terms: Node | _Form) -> _Form:
        """A bare number, such as the 0 that a state starts at, says nothing of the rest."""
        forms = [self.of(x) if isinstance(x, Node) else x for x in terms if not _is_number(x)]
        self.equations += [form - forms[0] for form in forms[1:]]
        return np.mean(forms or [self.one], axis=0)

    def of(self, node: Node) -> _Form:
        match node:
            case Number(value) if value:
                return math.log(value) * self.constant
            case Name(name) | Index(name):
                return self.named.get(name, self.one)
            case Parenthesised(inner) | Unary(_, inner) | Keyword(_, inner):
                return self.of(inner)
            case Chain(("+" | "-", *_), operands) | Call("abs" | "sum" | "max", operands):
                return self.alike(*operands)
            case Chain((test,), operands) if test in COMPARISONS:
                self.alike(*operands)
            case Chain(("^",), (base, Number(exponent))):
                return exponent * self.of(base)
            case Chain(("^",), (base, _)):
                return self.alike(base)
            case Chain(("*" | "/", *_), (first, *_)):
                factors = (self.of(x) * (1 if sign == "*" else -1) for sign, x in node.steps)
                return sum(factors, self.of(first))
            case Call("sqrt", (inner,)):
                return self.of(inner) / 2
            case Call("where", (test, *branches)):
                self.of(test)
                return self.alike(*branches)
            case Call("softmax" | "logistic" | "exp" | "bernoulli", (inner,)):
                self.alike(self.one, inner)
        return self.one


def _is_number(term: Node | _Form) -> bool:
    return isinstance(term.operand if isinstance(term, Unary) else term, Number)
