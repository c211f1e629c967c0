"""How much the priors matter."""

from __future__ import annotations

import warnings
from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError
from formulaic_bayes.lazy import xr
from formulaic_bayes.results.comparison.pointwise import Units
from formulaic_bayes.results.draws.posterior import by_draw, safe_name
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.validation import Names


def power_scale(fit: Fitted, labels: Names = None) -> pd.DataFrame:
    """Each label's sensitivity to a power of the prior and of the likelihood, without refitting.

    The method is that of Kallioinen et al. (2024), by ArviZ.
    """
    from arviz_stats import psense_summary

    from formulaic_bayes.codegen.queries import log_prior

    model, posterior = fit.model, fit.posterior
    varying = [label for label in fit.summary(labels).index if np.ptp(fit.draws(label).values) > 0]
    densities = {
        "log_prior": log_prior(model.graph, model.forward, posterior.pooled()),
        "log_likelihood": sum(block.sum(axis=1) for block in Units(fit, None).blocks()),
    }
    if np.ptp(densities["log_prior"]) == 0:
        cause = "Every prior is flat, so no power of it changes anything."
        raise UsageError(cause, remedy="Try other priors with `sensitivity`.")
    groups = {
        name: by_draw(np.reshape(each, posterior.shape)).to_dataset(name="total")
        for name, each in densities.items()
    }
    groups["posterior"] = xr.Dataset({safe_name(label): fit.draws(label) for label in varying})
    # ArviZ prints general advice, and uses a spelling that xarray has deprecated.
    with redirect_stdout(None), warnings.catch_warnings(action="ignore", category=FutureWarning):
        table = psense_summary(xr.DataTree.from_dict(groups))
    return table.loc[list(map(safe_name, varying))].set_axis(pd.Index(varying, name="label"))
