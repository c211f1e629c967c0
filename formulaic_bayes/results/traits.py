"""What a fit offers for traits and their items."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from formulaic_bayes import conventions
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Bank, Trait
from formulaic_bayes.inference.draws import check_whole, chosen_seed
from formulaic_bayes.items.columns import Column
from formulaic_bayes.items.measurement import Measurement
from formulaic_bayes.results import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.item_checks import Checks
from formulaic_bayes.results.learning import evenly
from formulaic_bayes.results.predictions import Query, choose
from formulaic_bayes.results.summary import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SCORING_DRAWS, _CURVE_DRAWS = 500, 200


class TraitResults(Fitted):
    """Methods of `Fit`."""

    def scores(
        self, data: Any = None, trait: str | None = None, *, prob: float = 0.95
    ) -> pd.DataFrame:
        """Each person's mean, sd and interval, for the fitted persons or for new ones.

        With several traits and no `trait`, the columns have the trait as their first level.
        """
        fit = self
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
        return (
            found[0]
            if len(found) == 1
            else pd.concat(found, axis=1, keys=[x.owner for x in traits])
        )

    def reliability(self) -> pd.Series:
        """For each trait, the share of its variance among the fitted persons that scores capture.

        That is var(means) / (var(means) + the mean posterior variance), the empirical reliability.
        Only persons who answered one of the trait's items count.
        """
        fit = self
        scores, traits = self.scores(), traits_of(fit, None)
        found = {}
        for trait in traits:
            own = (scores[trait.owner] if len(traits) > 1 else scores).iloc[respondents(fit, trait)]
            found[trait.owner] = 1 / (1 + (own["sd"] ** 2).mean() / own["mean"].var(ddof=0))
        return pd.Series(found, name="reliability").rename_axis("trait")

    def item_table(self, statistic: str = "median") -> pd.DataFrame:
        """A row for each item, and for each group under `dif=`, with a column for each parameter.

        `statistic` is "median", "mean", "sd", "lower" or "upper".
        """
        fit = self
        choose("statistic", statistic, ("median", "mean", "sd", "lower", "upper"))
        entries = fit.model.graph.population_labels.entries
        stacked = fit.posterior.stacked(entries).reshape(len(entries), -1)
        values = describe(stacked, [each.label for each in entries], 0.95)[statistic]
        rows = [
            {"trait": trait.owner, "type": each.item.section.kind.name} | _parameters(each, values)
            for trait, each in columns_of(fit)
        ]
        table = pd.DataFrame(rows, _column_index([each for _, each in columns_of(fit)]))
        return table[sorted(table, key=lambda name: "[" in name)]

    def information(
        self, trait: str | None = None, at: Iterable[float] | None = None
    ) -> pd.DataFrame:
        """Each item's Fisher information at values of the trait, then the `test`'s and its `se`.

        Under `dif=` an item's information is its groups' average, weighted by their answers.
        """
        fit = self
        chosen = one_trait(fit, trait)
        grid = span_of(fit, chosen) if at is None else _finite(at)
        columns, curves = curves_of(fit, chosen, grid, "information")
        weights, names = np.array([len(x.rows) for x in columns]), [x.item.name for x in columns]
        table = (
            pd.DataFrame(curves.mean(axis=0)[0] * weights[:, None])
            .groupby(np.array(names), sort=False)
            .sum()
        )
        table = table.div(pd.Series(weights).groupby(np.array(names)).sum(), axis=0).loc[
            table.index
        ]
        table = table.T.set_axis(pd.Index(grid, name=chosen.owner))
        total = table.sum(axis=1)
        return pd.concat([table, total.rename("test"), (total**-0.5).rename("se")], axis=1)

    def item_fit(self, *, draws: int = 200, seed: int | None = None) -> pd.DataFrame:
        """For each item: `infit`, `outfit`, its correlation with the rest, and a predictive `p`.

        `p` is the share of replicated data sets that stray further from the item's curve, over
        groups of the rest score, than the data do; a small one signals misfit.
        """
        return self._checks(draws, seed).item_fit()

    def local_dependence(self, *, draws: int = 200, seed: int | None = None) -> pd.DataFrame:
        """For each pair of items, strongest first, the correlation `q3` of their residuals.

        `p` is the share of replicated data sets with a higher one: near 0 or 1 signals dependence.
        """
        return self._checks(draws, seed).local_dependence()

    def _checks(self, draws: int, seed: int | None) -> Checks:
        fit = self
        measurement_of(fit)
        check_whole("draws", draws, 1)
        return Checks(fit, draws, fit.seed if seed is None else chosen_seed(seed))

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


def _finite(values: Iterable[float]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(np.ravel(cast("Any", values))), errors="coerce").to_numpy(
        float
    )
    if not len(numbers) or not np.isfinite(numbers).all():
        raise UsageError(
            f"`at` cannot be {values!r}.", remedy="Give numbers, as in `at=[-1, 0, 1]`."
        )
    return numbers


def _parameters(column: Column, values: pd.Series) -> dict[str, float]:
    """Thresholds are numbered from the lowest step, so that items with other codes line up."""
    levels, found = column.item.levels, {}
    for quantity in ("slope", "difficulty", "guess", "sigma", "dif"):
        found[quantity] = column.label(quantity)[1]
    for at, (low, high) in enumerate(pairwise(levels), start=1):
        found[f"threshold[{at}]"] = column.label("threshold", f"{low}|{high}")[1]
        found |= {f"{x}[{high}]": column.label(x, high)[1] for x in ("slope", "intercept")}
    known = {name: float(values[label]) for name, label in found.items() if label in values}
    return known if column.item.section.free_slope else {"slope": 1.0} | known


def _column_index(columns: list[Column]) -> pd.Index:
    names = [each.item.name for each in columns]
    if all(each.group is None for each in columns):
        return pd.Index(names, name="item")
    return pd.MultiIndex.from_arrays(
        [names, [x.group or "" for x in columns]], names=["item", "group"]
    )
