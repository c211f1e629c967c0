"""Persons' scores on the traits, and the traits and items that a fit has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulaic_bayes import conventions
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Bank, Trait
from formulaic_bayes.items.columns import Column
from formulaic_bayes.items.measurement import Measurement
from formulaic_bayes.results import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.learning import evenly
from formulaic_bayes.results.predictions import Query, choose
from formulaic_bayes.results.summary import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SCORING_DRAWS, _CURVE_DRAWS = 500, 200


def scores(
    fit: Fitted, data: Any = None, trait: str | None = None, *, prob: float = 0.95
) -> pd.DataFrame:
    """Each person's mean, sd and interval, for the fitted persons or for new ones.

    With several traits and no `trait`, the columns have the trait as their first level.
    """
    measurement, traits = measurement_of(fit), traits_of(fit, trait)
    describe(np.zeros((1, 2)), [""], prob)
    if data is not None:
        with conventions.only(fit.model.conventions):
            data = Table.read(data, None, fit.model.bound.table.functions, "the new table")
    table = Query(fit.model, fit.model.bound.responses[-1], "mean").rows_of(data)
    if data is not None and not measurement.is_in(data):
        cause = f"There is no item in {table.title}."
        raise DataError(cause, remedy=f"The items are: {listing(measurement.items)}.")
    draws = fit.posterior.pooled()
    if data is None and traits[0].name in draws:
        moved, blank = persons.drift(fit, draws), [""] * len(table)
        found = [describe((draws[x.name] - moved[x.name]).T, blank, prob) for x in traits]
        found = [each.drop(columns="median") for each in found]
    else:
        stacked = persons.summarised_scores(fit, table, thinned(fit, _SCORING_DRAWS), prob)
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


def measurement_of(fit: Fitted) -> Measurement:
    if fit.model.bound.measurement is None:
        remedy = "Fit a statement such as `ability =~ twopl(q1..q9)`."
        raise UsageError("This model has no trait.", remedy=remedy)
    return fit.model.bound.measurement


def traits_of(fit: Fitted, name: str | None) -> list[Trait]:
    measurement_of(fit)
    traits = fit.model.graph.of_kind(Trait)
    if name is not None:
        choose("trait", name, [each.owner for each in traits])
    return [each for each in traits if name in (None, each.owner)]


def one_trait(fit: Fitted, name: str | None) -> Trait:
    first, *others = traits_of(fit, name)
    if others:
        remedy = f"Give `trait=` one of: {listing(each.owner for each in (first, *others))}."
        raise UsageError("This model has several traits.", remedy=remedy)
    return first


def columns_of(fit: Fitted) -> list[tuple[Trait, Column]]:
    graph, columns = fit.model.graph, measurement_of(fit).columns
    traits = {each.name: each for each in graph.of_kind(Trait)}
    return [(traits[x.trait.name], each) for x in graph.of_kind(Bank) for each in columns[x.name]]


def respondents(fit: Fitted, trait: Trait) -> np.ndarray:
    """The rows that answered any of the trait's items."""
    return np.unique(np.concatenate([x.rows for owner, x in columns_of(fit) if owner is trait]))


def span_of(fit: Fitted, trait: Trait) -> np.ndarray:
    """Four sds either side of the trait's mean, over the fitted persons."""
    drawn = population_draws(fit, trait, thinned(fit, _CURVE_DRAWS // 4))
    return np.linspace(-4, 4, 161) * drawn.std() + drawn.mean()


def population_draws(fit: Fitted, trait: Trait, draws: Arrays) -> np.ndarray:
    """Draws by persons of the trait, for persons like the fitted ones whose answers are unseen."""
    from formulaic_bayes.codegen.evaluate import VALUE, Question, by_blocks

    model, question = fit.model, Question(trait.name, VALUE)
    data = model.forward.data_for(model.graph, {})
    blocks = by_blocks(model.graph, model.forward, data, draws, question, "keep", fit.seed)
    return np.hstack([x for _, x in blocks]) - persons.drift(fit, draws)[trait.name]


def curves_of(
    fit: Fitted, trait: Trait, grid: np.ndarray, wanted: str
) -> tuple[list[Column], np.ndarray]:
    """The trait's columns, and draws by layers by those columns by the grid."""
    from formulaic_bayes.results.item_curves import of_banks

    graph, draws = fit.model.graph, thinned(fit, _CURVE_DRAWS)
    first = np.zeros(len(grid), dtype=int)
    arrays = {name: x.value[first] if x.by_row else x.value for name, x in graph.data.items()}
    scores = {name: grid + moved for name, moved in persons.drift(fit, draws).items()}
    own = [at for at, (each, _) in enumerate(columns_of(fit)) if each is trait]
    curves = np.array([each[:, own] for each in of_banks(graph, arrays, draws, scores, wanted)])
    return [column for each, column in columns_of(fit) if each is trait], curves


def thinned(fit: Fitted, count: int) -> dict[str, np.ndarray]:
    return fit.posterior.picked(evenly(fit, count))


class TraitResults(Fitted):
    """Methods of `Fit`."""

    scores = scores
    reliability = reliability

    def item_table(self, *args: Any, **options: Any) -> pd.DataFrame:
        from formulaic_bayes.results.item_tables import item_table

        return item_table(self, *args, **options)

    def information(self, *args: Any, **options: Any) -> pd.DataFrame:
        from formulaic_bayes.results.item_tables import information

        return information(self, *args, **options)

    def item_fit(self, *args: Any, **options: Any) -> pd.DataFrame:
        from formulaic_bayes.results.item_checks import item_fit

        return item_fit(self, *args, **options)

    def local_dependence(self, *args: Any, **options: Any) -> pd.DataFrame:
        from formulaic_bayes.results.item_checks import local_dependence

        return local_dependence(self, *args, **options)

    def plot_items(self, items: str | Iterable[str] | None = None) -> Figure:
        """Each category's probability, or a continuous item's mean, along the trait."""
        from formulaic_bayes.display.plots import canvas
        from formulaic_bayes.display.plots.items import category_curves

        return canvas.shown(category_curves(self, items))

    def plot_information(self, trait: str | None = None) -> Figure:
        return self._plot_of_trait("information", trait)

    def plot_person_item(self, trait: str | None = None) -> Figure:
        """The persons' scores above the items' thresholds, on one scale."""
        return self._plot_of_trait("person_item", trait)

    def plot_trait(self, trait: str | None = None) -> Figure:
        """The trait's distribution under the model, beside draws of the persons' scores."""
        return self._plot_of_trait("distribution", trait)

    def _plot_of_trait(self, figure: str, trait: str | None) -> Figure:
        from formulaic_bayes.display.plots import canvas, items

        fit = self
        return canvas.shown(getattr(items, figure)(fit, one_trait(fit, trait)))
