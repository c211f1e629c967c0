"""The names that a rule declares: its arguments, parameters and states."""

from __future__ import annotations

import math

from formulaic_bayes.errors import FormulaError
from formulaic_bayes.syntax.arguments import column, number
from formulaic_bayes.syntax.nodes import Assignment, Index, Keyword, Name, Node, Param, Rule

OPTION = "option"
PROBABILITY = "probability"
SUPPLIED = (OPTION, "choice", "n_options", "t")
SETTINGS = ("trial", "reset", "subject", "options")
_RESERVED = (*SUPPLIED, PROBABILITY, "mean", "response", "log_likelihood")

type Axes = tuple[str, ...]


class Declarations:
    """`arguments` gives each one's default, `bounds` each parameter's, and `states` their axes."""

    def __init__(self, rule: Rule) -> None:
        self.arguments: dict[str, Node | None] = {}
        self.bounds: dict[str, tuple[float, float]] = {}
        self.states: dict[str, Axes] = {}
        self.places: dict[str, Node] = {}
        for node in rule.signature.arguments:
            name = node.name if isinstance(node, Keyword) else column(node).name
            if name in SETTINGS:
                cause = f"Every rule already takes `{name}=`."
                raise FormulaError(cause, node.span, "Give the argument another name.")
            self._claim(name, node)
            self.arguments[name] = node.value if isinstance(node, Keyword) else None
        for step in rule.steps:
            if isinstance(step, Param):
                self._claim(step.name.name, step.name)
                self.bounds[step.name.name] = _bounds(step)
            elif isinstance(step, Assignment) and step.keyword:
                self._claim(step.place.name, step.place)
                if step.keyword == "state":
                    self.states[step.place.name] = self._axes(step.place)
        if not self.bounds:
            remedy = "Add one, such as `param alpha in (0, 1)`."
            raise FormulaError("This rule has no parameters.", rule.signature.span, remedy)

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
