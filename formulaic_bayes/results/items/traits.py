"""Persons' scores on the traits, and the traits and items that a fit has."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Bank, Trait, items_of
from formulaic_bayes.items.answers import Column, ItemResponse
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.draws.summary import describe
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question, new_table
from formulaic_bayes.terms.builder import Need
from formulaic_bayes.validation import check_share, choose, one_of

_SCORING_DRAWS, _SPAN_DRAWS = 500, 50
_COLUMNS = ["mean", "sd", "lower", "upper"]


def scores(
    fit: Fitted, data: Any = None, trait: str | None = None, *, prob: float = 0.95
) -> pd.DataFrame:
    """Each person's mean, sd and interval, for the fitted persons or for new ones.

    With several traits and no `trait`, the columns have the trait as their first level.
    """
    traits, bound = traits_of(fit, trait), fit.model.bound
    check_share("prob", prob, 0.95)
    table = bound.table
    if data is not None:
        given = new_table(fit.model, data)
        table = Question(fit.model, bound.responses[-1], "mean").rows_of(given)
        if not bound.layout.has_answers(given):
            items = listing(each.name for each in bound.responses_of(ItemResponse))
            cause = f"There is no item in {table.title}."
            raise DataError(cause, remedy=f"The items are: {items}.")
    draws = fit.posterior.pooled()
    if data is None and traits[0].name in draws:
        moved, blank = persons.origin_shifts(fit.posterior, draws), [""] * len(table)
        found = [describe((draws[x.name] - moved[x.name]).T, blank, prob) for x in traits]
    else:
        by_trait = dict(zip(traits_of(fit), _given_answers(fit, table, prob), strict=True))
        found = [pd.DataFrame(by_trait[each], columns=_COLUMNS) for each in traits]
    found = [each[_COLUMNS].set_axis(table.frame.index) for each in found]
    return found[0] if len(found) == 1 else pd.concat(found, axis=1, keys=[x.owner for x in traits])


def _given_answers(fit: Fitted, table: Table, prob: float) -> np.ndarray:
    """Traits by persons by the mean, sd and interval of scores. Like answers get like results."""
    from formulaic_bayes.inference.marginalize import marginalized

    graph, draws, parts = fit.model.graph, fit.posterior.thinned(_SCORING_DRAWS), []
    moved = np.stack(list(persons.origin_shifts(fit.posterior, draws).values()), axis=1)
    items = graph.beneath(items_of(graph))
    encoded = fit.model.bound.encode(table, (Need.ALWAYS, Need.GROUPS), within=items)
    for _, arrays in persons.chunks(graph, encoded, draws):
        found = marginalized(graph, arrays, draws, together=True)(draws)
        drawn, means, variances = found.swapaxes(0, 1)
        drawn, means = drawn - moved, means - moved
        sd = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        ends = np.quantile(drawn, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        parts.append(np.dstack([means.mean(axis=0), sd, *ends]))
    return np.hstack(parts)


def reliability(fit: Fitted) -> pd.Series:
    """For each trait, the share of its variance among the fitted persons that scores capture.

    That is var(means) / (var(means) + the mean posterior variance), the empirical reliability.
    Only persons who answered one of the trait's items count.
    """
    table, traits = scores(fit), traits_of(fit)
    found = {}
    for trait in traits:
        own = (table[trait.owner] if len(traits) > 1 else table).iloc[respondents(fit, trait)]
        found[trait.owner] = 1 / (1 + (own["sd"] ** 2).mean() / own["mean"].var(ddof=0))
    return pd.Series(found, name="reliability").rename_axis("trait")


def traits_of(fit: Fitted, name: str | None = None) -> list[Trait]:
    if not (traits := fit.model.graph.of_kind(Trait)):
        remedy = "Fit a statement such as `ability =~ twopl(q1..q9)`."
        raise UsageError("This model has no trait.", remedy=remedy)
    if name is not None:
        choose("trait", name, [each.owner for each in traits])
    return [each for each in traits if name in (None, each.owner)]


def one_trait(fit: Fitted, name: str | None) -> Trait:
    return one_of("trait", name, {each.owner: each for each in traits_of(fit)}, "traits")


def columns_of(fit: Fitted) -> list[tuple[Trait, Column]]:
    """Every bank's columns in turn, each with its trait."""
    traits = {each.name: each for each in traits_of(fit)}
    columns = {x.bank: x.columns for x in fit.model.bound.responses_of(ItemResponse)}
    banks = fit.model.graph.of_kind(Bank)
    return [(traits[bank.trait.name], each) for bank in banks for each in columns[bank.name]]


def respondents(fit: Fitted, trait: Trait) -> np.ndarray:
    """The rows that answered any of the trait's items."""
    return np.unique(np.concatenate([x.rows for owner, x in columns_of(fit) if owner is trait]))


def span_of(fit: Fitted, trait: Trait) -> np.ndarray:
    """Four sds either side of the trait's mean, over the fitted persons."""
    drawn = population_draws(fit, trait, fit.posterior.thinned(_SPAN_DRAWS))
    return np.linspace(-4, 4, 161) * drawn.std() + drawn.mean()


def population_draws(fit: Fitted, trait: Trait, draws: Arrays) -> np.ndarray:
    """Draws by persons of the trait, for persons like the fitted ones whose answers are unseen."""
    from formulaic_bayes.codegen.evaluate import Evaluator
    from formulaic_bayes.codegen.queries import VALUE, Site

    evaluate = Evaluator(fit.model.graph, Site(trait.name, VALUE), emitted=fit.model.forward)
    return evaluate(draws, fit.seed) - persons.origin_shifts(fit.posterior, draws)[trait.name]
