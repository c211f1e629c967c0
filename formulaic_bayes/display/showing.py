"""What a model and a fit offer for showing themselves. matplotlib loads only when one draws."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from formulaic_bayes.inference.draws import chosen_seed
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure


type Names = str | Iterable[str] | None


class ModelDisplay(CompiledModel):
    """Methods of `Model`."""

    def prior_predict(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        draws: int = 1000,
        groups: str = "keep",
        seed: int | None = None,
        response: str | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> xr.DataArray:
        """As `Fit.predict`, with every unknown drawn from its prior. The draws form one chain."""
        from formulaic_bayes.results.predictions import Query
        from formulaic_bayes.results.simulation import prior

        model = self
        query = Query.of(model, response, kind, groups, chosen_seed(seed))
        return query.whole(query.rows_of(data, tables), prior(model, draws, query.seed), "row")

    def plot_prior_check(self, *, response: str | None = None, seed: int | None = None) -> Figure:
        """Outcomes drawn from the priors alone, beside the observed ones."""
        from formulaic_bayes.display.plots import canvas, checks

        return canvas.shown(checks.of_prior(self, response, chosen_seed(seed)))

    def plot(self) -> Figure:
        """The plate diagram."""
        from formulaic_bayes.display.plots import canvas, diagram

        model = self
        return canvas.shown(diagram.diagram(model.graph, len(model.bound.table)))

    def plot_attendance(self, grouping: str | None = None) -> Figure:
        """Which levels of an `mm` term each row belongs to."""
        from formulaic_bayes.display.plots import canvas, groups

        return canvas.shown(groups.attendance(self, grouping))

    def _repr_html_(self) -> str:
        from formulaic_bayes.results.rendering import render

        return render("model.html", model=self)


class FitDisplay(Fitted):
    """Methods of `Fit`. `labels` picks labels, quantities or patterns, as in `summary`."""

    def plot_posterior(self, labels: Names = None) -> Figure:
        """Each label's density, with its median and intervals."""
        from formulaic_bayes.display.plots import canvas, draws

        return canvas.shown(draws.densities(self, labels))

    def plot_trace(self, labels: Names = None) -> Figure:
        """Each chain's draws in order; by default, of the labels that mixed most slowly."""
        from formulaic_bayes.display.plots import canvas, draws

        return canvas.shown(draws.traces(self, labels))

    def plot_forest(self, labels: Names = None) -> Figure:
        """Each label's median and intervals, one above another."""
        from formulaic_bayes.display.plots import canvas, draws

        return canvas.shown(draws.forest(self, labels))

    def plot_check(self, *, response: str | None = None, seed: int | None = None) -> Figure:
        """Replicated outcomes beside the observed ones."""
        from formulaic_bayes.display.plots import canvas, checks

        fit = self
        seed = fit.seed if seed is None else chosen_seed(seed)
        return canvas.shown(checks.of_posterior(fit, response, seed))

    def conditional_effects(
        self,
        effect: str | Sequence[str],
        *,
        kind: str = "mean",
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        response: str | None = None,
    ) -> pd.DataFrame:
        """Predictions along one predictor, or two as in `"age:sex"`, with group effects at zero.

        Other predictors rest at their means or reference levels, which `attrs["held"]` lists.
        `at` moves them, or gives the values of those shown.
        """
        from formulaic_bayes.results.conditional_effects import Conditions

        conditions = Conditions(self, response, kind, at)
        return conditions.curves([conditions.asked(effect)], prob)[0].table

    def plot_conditional(
        self,
        effect: str | Sequence[str] | None = None,
        *,
        kind: str = "mean",
        at: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        response: str | None = None,
    ) -> Figure:
        """A figure of `conditional_effects`; by default, of each predictor and interaction."""
        from formulaic_bayes.display.plots import canvas, conditional
        from formulaic_bayes.results.conditional_effects import Conditions

        conditions = Conditions(self, response, kind, at)
        curves = conditions.to_show(effect, prob)
        return canvas.shown(conditional.effects(conditions.query, curves, prob))

    def plot_attendance(self, grouping: str | None = None) -> Figure:
        """Which levels of an `mm` term each row belongs to."""
        return self.model.plot_attendance(grouping)

    def plot_effects(self, grouping: str | None = None) -> Figure:
        """A grouping's effects over its levels, with bands."""
        from formulaic_bayes.display.plots import canvas, groups

        return canvas.shown(groups.effects(self, grouping))

    def report(self, path: str | PathLike[str], *, title: str | None = None) -> Path:
        """Write one self-contained web page on the model, its diagnostics and its results."""
        from formulaic_bayes.display.pages.report import write_report

        return write_report(self, path, title)

    def _repr_html_(self) -> str:
        from formulaic_bayes.results.rendering import render

        return render("fit.html", fit=self)


def plot_comparison(table: pd.DataFrame) -> Figure:
    """A figure of the table that `compare` returns."""
    from formulaic_bayes.display.plots import canvas, comparison

    return canvas.shown(comparison.ranking(table))
