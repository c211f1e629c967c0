"""A fit as ArviZ reads it. Arrays of draws by rows are computed when their values are wanted."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from formulaic_bayes.results.comparison.pointwise import by_response, joint
from formulaic_bayes.results.draws.posterior import by_draw, safe_name
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question


class _Deferred(BackendArray):
    def __init__(self, shape: tuple[int, ...], compute: Callable[[], Any]) -> None:
        self.shape, self.dtype, self._compute = shape, np.dtype(float), compute

    @cached_property
    def _values(self) -> np.ndarray:
        return np.asarray(self._compute(), dtype=float).reshape(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(
            key, self.shape, support, self._values.__getitem__
        )

    def __deepcopy__(self, _: object) -> _Deferred:
        return self


def _deferred(axes: list[str], shape: tuple[int, ...], compute: Callable[[], Any]) -> xr.Variable:
    values = indexing.LazilyIndexedArray(_Deferred(shape, compute))
    return xr.Variable(("chain", "draw", *axes), values)


def inference_data(fit: Fitted) -> xr.DataTree:
    bound, (chains, draws) = fit.model.bound, fit.posterior.shape
    names = [_variable(each.name) for each in bound.responses]
    by_unit = {"unit": _unit_labels(bound.table.frame.index)}
    shape = (chains, draws, len(bound.table))

    def deferred(arrays: dict[str, Callable[[], Any]]) -> xr.Dataset:
        variables = {name: _deferred(["unit"], shape, each) for name, each in arrays.items()}
        return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws), **by_unit})

    responses = dict(zip(names, bound.responses, strict=True))
    outcomes = by_response(bound, lambda outcome, table: outcome(table))
    observed = {
        name: ("unit", np.where(each.observes(bound.table), values, np.nan))
        for (name, each), values in zip(responses.items(), outcomes, strict=True)
    }
    replicated: dict[str, Callable[[], Any]] = {
        name: partial(_replicated, fit, at) for at, name in enumerate(names)
    }
    scored = names[0] if len(names) == 1 else "joint"
    groups = {
        "posterior": _posterior(fit),
        "sample_stats": xr.Dataset({k: by_draw(v) for k, v in fit.sampled.statistics.items()}),
        "observed_data": xr.Dataset(observed, by_unit),
        "posterior_predictive": deferred(replicated),
        "log_likelihood": deferred({scored: partial(_log_likelihood, fit)}),
    }
    exact = "blocks" if fit.sampled.is_by_blocks else "nuts"
    method = "laplace (approximate)" if fit.approximate else exact
    groups["posterior"].attrs = {"inference_library": "formulaic_bayes", "method": method}
    return xr.DataTree.from_dict(groups)


def _posterior(fit: Fitted) -> xr.Dataset:
    """A variable for each population-level label, and an array for each per-unit quantity."""
    posterior = fit.posterior
    entries = posterior.graph.population_labels.entries
    variables: dict[str, Any] = {
        safe_name(entry.label): by_draw(values)
        for entry, values in zip(entries, posterior.stacked(entries), strict=True)
    }
    coordinates: dict[str, np.ndarray] = {}
    for node in posterior.graph.reported:
        if node.report and node.report.per_unit:
            name, shape = safe_name(node.name), (*posterior.shape, *node.report.shape)
            axes = {f"{name}.{x.name}": np.asarray(x.levels) for x in node.report.plates}
            # Scores that were integrated out are drawn only if they are read.
            variables[name] = _deferred([*axes], shape, partial(_draws_of, fit, node.name))
            coordinates |= axes
    return xr.Dataset(variables, coordinates)


def _replicated(fit: Fitted, at: int) -> np.ndarray:
    """A row that lacks one of several responses has no replicate of it."""
    bound, response = fit.model.bound, fit.model.bound.responses[at]
    question = Question(fit.model, response, "response", seed=fit.seed)
    drawn = question.whole(bound.table, fit.posterior).to_numpy()
    drawn[..., ~response.used] = np.nan
    return drawn


def _draws_of(fit: Fitted, node: str) -> np.ndarray:
    """Deferred arrays hold nothing but the fit, which pickles."""
    return fit.posterior.values[node]


def _variable(response: str) -> str:
    """A variable named like an axis would vanish."""
    return f"`{response}`" if response in ("chain", "draw", "unit") else safe_name(response)


def _unit_labels(index: pd.Index) -> np.ndarray:
    """The table's index where xarray can select by it and save it, and otherwise positions."""
    is_plain = index.inferred_type in ("integer", "string", "floating")
    return np.array(index.tolist()) if is_plain and index.is_unique else np.arange(len(index))


def _log_likelihood(fit: Fitted) -> np.ndarray:
    remedy = "Use `fit.loo()`, which works through the rows in blocks."
    return joint(fit, fit.model.bound.table, remedy)
