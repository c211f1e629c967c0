"""The true values of what a function measures, such as an average effect."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import collecting_warnings
from formulaic_bayes.model import Fit
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.studies.generating import Simulated, with_responses

# What the parameters determine has no spread once they are known, but for any Monte Carlo noise.
_MOST_SPREAD_LEFT = 0.25
# As a share of an estimate's spread. A null effect must come out as exactly null.
_ROUNDING = 1e-6


def at_the_truth(
    measure: Callable[[Fit, pd.DataFrame], pd.DataFrame],
    found: pd.DataFrame,
    fit: Fit,
    simulated: Simulated,
) -> dict[str, float]:
    """By label, the measure of the generating model when every draw holds the true values."""
    if simulated.model is None:
        return {}
    values = {
        name: np.broadcast_to(each, (*fit.posterior.shape, *each.shape))
        for name, each in simulated.unknowns.items()
    }
    try:
        with collecting_warnings(), np.errstate(all="ignore"):
            model = with_responses(simulated.model, simulated.table)
            known = measure(Fit(model, replace(fit.sampled, values=values)), simulated.table.copy())
            known = pd.DataFrame(known).reindex(found.index)
    except MemoryError:
        raise
    except Exception:  # The generating model need not have what its rival measures.
        return {}
    spread, means = _spread(found), known["mean"]
    means = means.mask(means.abs() < _ROUNDING * spread, 0)
    settled = means[_spread(known) < _MOST_SPREAD_LEFT * spread]
    return {str(label): float(f"{mean:.8g}") for label, mean in settled.items()}


def by_label(found: pd.DataFrame, fit: Fit | None, simulated: Simulated) -> dict[str, Any]:
    """The table's true values, less those of parameters that an estimate is only named after.

    The effect of `x` on a probability is not its coefficient on the logit scale.
    """
    truth, attached = dict(simulated.truth), simulated.table.attrs.get("parameters", {})
    if not isinstance(found, Estimates):
        return truth
    posterior = fit.summary() if fit else pd.DataFrame(columns=["mean", "sd"])
    if not (simulated.model or (fit and attached.keys() >= set(posterior.index))):
        return truth
    for label, mean in found["mean"].items():
        name = str(label).partition("[")[0]
        own, sd = posterior.reindex([name])[["mean", "sd"]].iloc[0]
        differs = abs(mean - own) > _ROUNDING * sd if fit else name != label
        # A value that the study's `truth` put in a parameter's place is the estimate's own.
        if differs and name in truth and np.array_equal(truth[name], attached.get(name)):
            del truth[name]
    return truth


def _spread(estimates: pd.DataFrame) -> pd.Series:
    table = estimates.reindex(columns=["sd", "lower", "upper"]).astype(float)
    return table["sd"].fillna(table["upper"] - table["lower"])
