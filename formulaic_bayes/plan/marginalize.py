"""Integrate a trait out where that is faster; otherwise sample the scores, a bank at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.graph.expressions import Arrays, Data, Expression, Ref, Structured, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.measurement import (
    PERSONS,
    POPULATION,
    Bank,
    Residual,
    Trait,
    items_of,
)
from formulaic_bayes.graph.predictors import Predictor, Varying
from formulaic_bayes.plan.tiles import Tiles, answers, tile
from formulaic_bayes.plan.trapezoid import Rule

# A sampled score costs about this many nanoseconds for each category of each item, and sampling
# scores takes about this many times the gradients for an effective draw.
_SAMPLED_FEATURE, _MORE_GRADIENTS = 8.0, 20.0
_ALWAYS_AFFORDABLE = 100_000.0
_REACH, _LONGEST_STEP = 6.0, 0.45
# A rule for anything sharper is already far too long to use.
_SHARPEST = 1e-5


@dataclass(frozen=True, eq=False)
class Integration(Structured):
    """Persons' likelihoods without their trait, which is the only one in `source`."""

    source: Graph
    tiles: Tiles
    rule: Rule

    @classmethod
    def of(cls, graph: Graph, arrays: Arrays) -> Integration:
        """The rule is a guess, which `inference.marginalize.accurate` checks."""
        (trait,) = graph.of_kind(Trait)
        tiles = tile(graph, trait, arrays)
        answered = {x.name: ~np.isnan(answers(graph, x, arrays)) for x in graph.of_kind(Bank)}
        rule = first_rule(graph, answered)
        while 1.5 * len(rule) * tiles.cost < _ALWAYS_AFFORDABLE and len(rule) < 80:
            rule = rule.finer(1.25)
        return cls(graph, tiles, rule)

    @property
    def trait(self) -> Trait:
        return self.source.of_kind(Trait)[0]

    @property
    def is_worthwhile(self) -> bool:
        sampled = _SAMPLED_FEATURE * len(self.tiles.seat) * self.tiles.features.shape[-1]
        return len(self.rule) * self.tiles.cost < max(_MORE_GRADIENTS * sampled, _ALWAYS_AFFORDABLE)

    @property
    def expression(self) -> Expression:
        trait, (nodes, widths) = self.trait, self.rule.nodes_and_widths()
        return call(
            "inference.quadrature.Integrated",
            tuple((Ref(bank.name), bank.points) for bank in self.source.of_kind(Bank)),
            call(
                "plan.tiles.Tiles",
                *(Data(f"tiles.{k}", v) for k, v in self.tiles._asdict().items()),
            ),
            (Data("rule.nodes", nodes), Data("rule.widths", widths)),
            trait.sd,
            mean=trait.mean,
            origin=trait.origin,
            delta=trait.delta,
        )

    @property
    def likelihood(self) -> Likelihood:
        name, persons = f"{self.trait.owner} integrated out", self.source.data[PERSONS]
        return Likelihood(name, self, persons, Unit.PERSON, weights=_weights(self.source))

    @property
    def graph(self) -> Graph:
        """The source without the scores, and without all that depends on them."""
        personal = [each.name for each in self.source.of_kind(Latent) if each.is_personal]
        return self.source.without([*personal, POPULATION]).with_nodes([self.likelihood])


def first_rule(graph: Graph, answered: Arrays | None = None) -> Rule:
    """For the best measured person, from each bank's columns by rows; else for a full test."""
    (trait,) = graph.of_kind(Trait)
    information = sum(
        bank.information @ answered[bank.name] if answered else bank.information.sum()
        for bank in graph.of_kind(Bank)
    )
    sd = max(1 / math.sqrt(1 + trait.unit**2 * np.max(information)), _SHARPEST)
    reach = _REACH + 1.5 * bool(trait.mean and not trait.delta)
    return Rule.of(min(_LONGEST_STEP, sd * (0.7 if trait.delta else 0.9)), reach, bool(trait.delta))


def is_integrable(graph: Graph) -> bool:
    """Whether there is one trait, on which only items depend."""
    traits = graph.of_kind(Trait)
    if len(traits) != 1:
        return False
    children = {node for node in graph.nodes if traits[0] in graph.parents(node)}
    return children <= items_of(graph).keys()


def marginalize_traits(graph: Graph) -> Graph:
    if not graph.of_kind(Trait):
        return graph
    arrays = graph.arrays
    if is_integrable(graph):
        integration = Integration.of(graph, arrays)
        if integration.is_worthwhile:
            remark = (
                f"{integration.trait.owner} is marginalized by quadrature, which is checked "
                f"at the draws; {len(np.unique(integration.tiles.seat)):,} distinct persons."
            )
            return integration.graph.with_nodes([], remark)
    return sample_scores(graph, arrays)


def sample_scores(graph: Graph, arrays: Arrays) -> Graph:
    """Each score becomes an ordinary predictor with an effect for each row."""
    graph = by_banks(graph, arrays)
    own = Data("own row", np.arange(len(arrays[PERSONS]), dtype=np.int32))
    for trait in graph.of_kind(Trait):
        terms: list[Expression] = []
        for term in trait.terms:
            if isinstance(term, Residual):
                terms.append(Varying(term.effects, own, None, None, term.at))
            elif isinstance(term, Ref) and isinstance(mean := graph[term.name], Predictor):
                terms += mean.terms
            else:
                terms.append(term)
        graph = graph.with_nodes([replace(trait, terms=tuple(terms), mean=None)])
        graph = graph.without([trait.mean.name] if trait.mean else [])
    return graph.with_nodes(
        [], "Persons' scores are sampled, with each call's items taken together."
    )


def by_banks(graph: Graph, arrays: Arrays) -> Graph:
    """One likelihood for each bank, in place of one for each item."""
    likelihoods = [
        Likelihood(
            f"{bank.name}.answers",
            call("items.densities.Answers", Ref(bank.name), bank.trait),
            Data(f"{bank.name}.given", answers(graph, bank, arrays)),
            Unit.PERSON,
            weights=_weights(graph),
        )
        for bank in graph.of_kind(Bank)
    ]
    return graph.without([node.name for node in items_of(graph)]).with_nodes(likelihoods)


def _weights(graph: Graph) -> tuple[Data, ...]:
    """A person's, which all the items share."""
    return next(iter(items_of(graph))).weights
