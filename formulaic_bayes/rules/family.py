"""A call to a rule, standing where a family would: its parts are the rule's parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.families.base import ResponseModel, Support
from formulaic_bayes.families.links import LINKS, Link, Stretch, Typical
from formulaic_bayes.rules.declarations import SETTINGS
from formulaic_bayes.rules.library import BUILT_IN
from formulaic_bayes.rules.translation import Translation
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Rule
from formulaic_bayes.syntax.parser import parse


class RuleFamily(ResponseModel):
    support = Support("choices", lambda y: np.full(len(y), True), discrete=True)

    def __init__(self, rule: Rule, node: Call, built_in: str | None = None) -> None:
        """`built_in` names the library's rule whose codings the data must suit."""
        self.rule, self.node, self.built_in = rule, node, built_in
        self.translation = Translation(rule)
        self.declared = self.translation.declared
        self.settings = Arguments(node, self.declared.arguments, SETTINGS)
        self.arguments = {
            name: default if default and name not in self.settings else self.settings[name]
            for name, default in self.declared.arguments.items()
        }

    @property
    def parts(self) -> Mapping[str, Link]:
        return {name: scale_between(*ends)[0] for name, ends in self.declared.bounds.items()}

    def __str__(self) -> str:
        return self.node.name


def scale_between(lower: float, upper: float, size: float = 1.0) -> tuple[Link, Stretch, Typical]:
    """The link and stretch that keep a parameter within bounds, and where one of this size lies."""
    if math.isfinite(lower) and math.isfinite(upper):
        return LINKS["logit"], Stretch(lower, upper - lower), Typical(0.0, 1.0)
    if math.isfinite(lower) or math.isfinite(upper):
        stretch = Stretch(lower, 1) if math.isfinite(lower) else Stretch(upper, -1)
        return LINKS["log"], stretch, Typical(math.log(size), 1.0)
    return LINKS["identity"], Stretch(), Typical(0.0, size)


def built_in_family(node: Call) -> RuleFamily:
    rule = parse(BUILT_IN[node.name]).of_kind(Rule)[0]
    return RuleFamily(rule, node, node.name if Convention.STRICT_INPUT.in_force else None)
