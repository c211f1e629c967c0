"""Persons' scores on the traits, and the traits and items that a fit has."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import conventions
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Bank, Trait
from formulaic_bayes.items.answers import ItemResponse
from formulaic_bayes.items.columns import Column
from formulaic_bayes.results import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.predictions import Question
from formulaic_bayes.results.summary import describe
from formulaic_bayes.validation import check_share, choose, one_of

_SCORING_DRAWS, _SPAN_DRAWS = 500, 50


def scores(
    fit: Fitted, data: Any = None, trait: str | None = None, *, prob: float = 0.95
) -> pd.DataFrame:
    """Each person's mean, sd and interval, for the fitted persons or for new ones.

    With several traits and no `trait`, the columns have the trait as their first level.
    """
    traits, items = traits_of(fit, trait), fit.model.bound.responses_of(ItemResponse)
    check_share("prob", prob, 0.95)
    if data is not None:
        with conventions.only(fit.model.conventions):
            data = Table.read(data, None, fit.model.bound.table.functions, "the new table")
    table = Question(fit.model, fit.model.bound.responses[-1], "mean").rows_of(data)
    if data is not None and not fit.model.bound.layout.has_answers(data):
        cause = f"There is no item in {table.title}."
        raise DataError(cause, remedy=f"The items are: {listing(x.name for x in items)}.")
    draws = fit.posterior.pooled()
    if data is None and traits[0].name in draws:
        moved, blank = persons.origin_shifts(fit.posterior, draws), [""] * len(table)
        found = [describe((draws[x.name] - moved[x.name]).T, blank, prob) for x in traits]
        found = [each.drop(columns="median") for each in found]
    else:
        draws = fit.posterior.thinned(_SCORING_DRAWS)
        stacked = persons.score_summaries(fit.model, fit.posterior, table, draws, prob)
        places = [traits_of(fit, None).index(each) for each in traits]
        found = [pd.DataFrame({name: x[at] for name, x in stacked.items()}) for at in places]
    found = [each.set_axis(table.frame.index) for each in found]
    return found[0] if len(found) == 1 else pd.concat(found, axis=1, keys=[x.owner for x in traits])


def reliability(fit: Fitted) -> pd.Series:
    """For each trait, the share of its variance among the fitted persons that scores capture.

    That is var(means) / (var(means) + the mean posterior variance), the empirical reliability.
    Only persons who answered one of the trait's items count.
    """
    table, traits = scores(fit), traits_of(fit, None)
    found = {}
    for trait in traits:
        own = (table[trait.owner] if len(traits) > 1 else table).iloc[respondents(fit, trait)]
        found[trait.owner] = 1 / (1 + (own["sd"] ** 2).mean() / own["mean"].var(ddof=0))
    return pd.Series(found, name="reliability").rename_axis("trait")


def traits_of(fit: Fitted, name: str | None) -> list[Trait]:
    if not (traits := fit.model.graph.of_kind(Trait)):
        remedy = "Fit a statement such as `ability =~ twopl(q1..q9)`."
        raise UsageError("This model has no trait.", remedy=remedy)
    if name is not None:
        choose("trait", name, [each.owner for each in traits])
    return [each for each in traits if name in (None, each.owner)]


def one_trait(fit: Fitted, name: str | None) -> Trait:
    return one_of("trait", name, {each.owner: each for each in traits_of(fit, None)}, "traits")


def columns_of(fit: Fitted) -> list[tuple[Trait, Column]]:
    """Every bank's columns in turn, each with its trait."""
    traits = {each.name: each for each in traits_of(fit, None)}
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
