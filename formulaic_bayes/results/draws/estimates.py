"""A table of derived quantities that keeps their draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulaic_bayes.lazy import xr
from formulaic_bayes.results.draws.posterior import by_draw
from formulaic_bayes.results.draws.rendering import render
from formulaic_bayes.results.draws.summary import describe


class Estimates(pd.DataFrame):
    """Mean, median, sd and interval by label. `draws` has the draws, and `notes` any caveats."""

    _metadata = ["draws", "notes"]  # noqa: RUF012 (pandas' own protocol)
    draws: xr.DataArray
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, draws: np.ndarray, labels: Sequence[str], prob: float, notes: Sequence[str] = ()
    ) -> Estimates:
        """From quantities by chains by draws."""
        table = cls(describe(draws.reshape(len(draws), -1), labels, prob))
        table.draws = by_draw(np.moveaxis(draws, 0, -1), label=labels)
        table.notes = tuple(dict.fromkeys(notes))
        return table

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and render("estimates.html", table=table, notes=self.notes)
