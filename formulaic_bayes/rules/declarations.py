"""The names that a rule declares: its arguments, parameters and states."""

from __future__ import annotations

import math
from dataclasses import dataclass

from formulaic_bayes.errors import FormulaError
from formulaic_bayes.syntax.arguments import column, number
from formulaic_bayes.syntax.nodes import Assignment, Index, Keyword, Name, Node, Param, Rule

OPTION = "option"
PROBABILITY = "probability"
SUPPLIED = (OPTION, "choice", "n_options", "t")
SETTINGS = ("trial", "reset", "subject", "options")
_RESERVED = (*SUPPLIED, PROBABILITY, "mean", "response", "log_likelihood")

type Axes = tuple[str, ...]


@dataclass(frozen=True)
class Declarations:
    """`arguments` gives each one's default, `bounds` each parameter's, and `states` their axes."""

    arguments: dict[str, Node | None]
    bounds: dict[str, tuple[float, float]]
    states: dict[str, Axes]
    places: dict[str, Node]

    @classmethod
    def read(cls, rule: Rule) -> Declarations:
        found = cls({}, {}, {}, {})
        for node in rule.signature.arguments:
            name = node.name if isinstance(node, Keyword) else column(node).name
            if name in SETTINGS:
                cause = f"Every rule already takes `{name}=`."
                raise FormulaError(cause, node.span, "Give the argument another name.")
            found._claim(name, node)
            found.arguments[name] = node.value if isinstance(node, Keyword) else None
        for step in rule.steps:
            if isinstance(step, Param):
                found._claim(step.name.name, step.name)
                found.bounds[step.name.name] = _bounds(step)
            elif isinstance(step, Assignment) and step.keyword:
                found._claim(step.place.name, step.place)
                if step.keyword == "state":
                    found.states[step.place.name] = found._axes(step.place)
        if not found.bounds:
            remedy = "Add one, such as `param alpha in (0, 1)`."
            raise FormulaError("This rule has no parameters.", rule.signature.span, remedy)
        return found

    @property
    def cues(self) -> list[str]:
        """The arguments that index a state."""
        return [name for name in self.arguments if any(name in x for x in self.states.values())]

    def _claim(self, name: str, node: Node) -> None:
        if name in self.places or name in _RESERVED:
            fault = "is declared twice" if name in self.places else "has a meaning in every rule"
            raise FormulaError(f"`{name}` {fault}.", node.span, "Choose another name.")
        self.places[name] = node

    def _axes(self, place: Name | Index) -> Axes:
        axes = tuple(each.name if isinstance(each, Name) else "" for each in place.children)
        cues = axes[:-1] if axes[-1:] == (OPTION,) else axes
        if len(cues) > 1 or not all(cue in self.arguments for cue in cues):
            raise FormulaError(
                "A state is indexed by `option`, by one argument, or by both in that order: "
                "argument, then `option`.",
                place.span,
                "Write `V[option]`, or with `cue` among the rule's arguments, `Q[cue, option]`.",
            )
        return axes


def _bounds(step: Param) -> tuple[float, float]:
    lower = number(step.lower) if step.lower else -math.inf
    upper = number(step.upper) if step.upper else math.inf
    if not lower < upper:
        cause = f"No value of `{step.name}` lies within these bounds."
        raise FormulaError(cause, step.span, "Put the lower bound first.")
    return lower, upper
