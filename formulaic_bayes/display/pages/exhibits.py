"""The report's figures. Each function in `SOURCES` yields those of one part of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from matplotlib.figure import Figure

from formulaic_bayes.display.plots import (
    checks,
    conditional,
    diagram,
    draws,
    groups,
    items,
    learning,
)
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.items.answers import ItemResponse
from formulaic_bayes.results.estimands.conditional_effects import Conditions
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.replicates import MOST_RESPONSES
from formulaic_bayes.rules.statement import RuleResponse

_MOST_IN_A_FOREST = 60


@dataclass(frozen=True)
class Exhibit:
    """`draw` may return None to be left out, or raise one of our errors, which the page quotes."""

    section: Literal["model", "priors", "diagnostics", "estimates", "checks"]
    title: str
    caption: str
    draw: Callable[[], Figure | None]


def _of_any_model(fit: Fitted) -> Iterator[Exhibit]:
    yield Exhibit(
        "model",
        "Diagram",
        "Arrows run from each quantity to those that depend on it. Round boxes are random, square "
        "ones are computed, and shaded ones are observed. A plate repeats what is inside it.",
        lambda: diagram.diagram(fit.model.graph, len(fit.model.bound.table)),
    )
    yield Exhibit(
        "diagnostics",
        "Draws in order",
        "Good draws form a level band with no trend, and every chain covers the same values.",
        lambda: None if fit.approximate else draws.plot_trace(fit),
    )
    labels = [entry.label for entry in draws.chosen(fit, None)]
    rest = f" These are the first {_MOST_IN_A_FOREST} of {len(labels):,}."
    yield Exhibit(
        "estimates",
        "Intervals",
        "Each kind of quantity has its own axis." + rest * (len(labels) > _MOST_IN_A_FOREST),
        lambda: draws.plot_forest(fit, labels[:_MOST_IN_A_FOREST]),
    )


def _of_responses(fit: Fitted) -> Iterator[Exhibit]:
    """A person's answers are shown with the trait, and a run's choices over its trials too."""
    responses = [each for each in fit.model.bound.responses if each.unit is not Unit.PERSON]
    for name, unit in ((each.name, each.unit) for each in responses[:MOST_RESPONSES]):
        of = f": {name}" * (len(responses) > 1)
        rest = f" The first {MOST_RESPONSES} of {len(responses):,} responses are shown."
        rest *= len(responses) > MOST_RESPONSES
        yield Exhibit(
            "priors",
            f"What the priors alone predict{of}",
            "Weak priors spread well beyond the data. If they could hardly have produced the "
            f"data, they may be pulling the estimates.{rest}",
            partial(checks.plot_prior_check, fit.model, response=name, seed=fit.seed),
        )
        yield Exhibit(
            "checks",
            f"The fitted model against the data{of}",
            "The observed values should look like one more replicate. Where they stand apart, "
            f"the model misses something.{rest}",
            partial(checks.plot_check, fit, response=name),
        )
        if unit is not Unit.RUN:
            yield Exhibit(
                "estimates",
                f"Conditional effects{of}",
                "The expected outcome as a predictor changes and the others are held still.",
                partial(_conditional_effects, fit, name),
            )


def _conditional_effects(fit: Fitted, response: str) -> Figure | None:
    conditions = Conditions(fit, response, "mean", None)
    curves = conditions.usual(0.95)
    return conditional.effects(conditions.question, curves, 0.95) if curves else None


def _of_groups(fit: Fitted) -> Iterator[Exhibit]:
    grids = {grid.layout.name: grid for grid in fit.model.bound.grids}
    for name, grid in grids.items():
        if grid.layout.weighted:
            yield Exhibit(
                "model",
                f"Memberships: {name}",
                "Each line is one client, with a mark at each level that they belong to.",
                partial(groups.plot_attendance, fit.model, name),
            )
        if grid.layout.weighted or grid.options.serial:
            yield Exhibit(
                "estimates",
                f"Effects by level: {name}",
                "How far each level departs from the rest, on the scale of the linear predictor.",
                partial(groups.plot_effects, fit, name),
            )


def _of_subjects(fit: Fitted) -> Iterator[Exhibit]:
    if fit.model.bound.pools:
        yield Exhibit(
            "estimates",
            "Subjects",
            "Each subject's value of each pooled parameter, in order within its group.",
            partial(learning.plot_subjects, fit),
        )
    for rule in (rules := fit.model.bound.responses_of(RuleResponse)):
        yield Exhibit(
            "checks",
            "Choices over trials" + f": {rule.name}" * (len(rules) > 1),
            "Each simulated choice follows the subject's own earlier trials.",
            partial(learning.plot_choices, fit, response=rule.name),
        )


def _of_traits(fit: Fitted) -> Iterator[Exhibit]:
    if fit.model.bound.responses_of(ItemResponse):
        yield Exhibit(
            "estimates",
            "Items",
            "How each answer's chance, or a continuous item's mean, changes along the trait.",
            partial(items.plot_items, fit),
        )
    for trait in fit.model.graph.of_kind(Trait):
        yield Exhibit(
            "estimates",
            f"Information: {trait.owner}",
            "The test measures best where its information is highest.",
            partial(items.plot_information, fit, trait.owner),
        )
        yield Exhibit(
            "checks",
            f"The distribution of {trait.owner}",
            "If the histogram leans away from the curve, try a skewed trait or more predictors.",
            partial(items.plot_trait, fit, trait.owner),
        )


SOURCES: list[Callable[[Fitted], Iterator[Exhibit]]] = [
    _of_any_model,
    _of_responses,
    _of_groups,
    _of_subjects,
    _of_traits,
]
