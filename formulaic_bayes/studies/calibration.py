"""Simulation-based calibration (Talts et al. 2018).

Unknowns are drawn from the prior and a table from them. If the posterior is right, each true
value's rank among independent posterior draws is uniform. The log likelihood is ranked too, since
a posterior that ignored the data would pass on the parameters alone (Modrák et al. 2023).
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from formulaic_bayes.errors import UsageError, collecting_warnings
from formulaic_bayes.model import Fit, Model, refuse_options
from formulaic_bayes.results.comparison.pointwise import Units
from formulaic_bayes.results.diagnostics.verdict import Verdict
from formulaic_bayes.studies.generating import Generator, Simulated, with_responses
from formulaic_bayes.studies.journal import Record
from formulaic_bayes.studies.ranks import DRAWS, Calibration
from formulaic_bayes.studies.replicating import Work, fit_options, rehearse
from formulaic_bayes.studies.running import run
from formulaic_bayes.validation import check_share

LOG_LIKELIHOOD = "(log likelihood)"
_MOST_LENGTHENING = 8


def calibrate(
    model: Model,
    *,
    replications: int = 200,
    schedule: Any = None,
    level: float = 0.01,
    seed: int | None = None,
    path: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Calibration:
    """Test that the model's posteriors are right, on tables simulated from its own priors.

    A correct model fails with probability at most `level`. A learning rule needs a `schedule`.
    The other keywords are those of `study` and of `Model.fit`.
    """
    if not isinstance(model, Model):
        remedy = "Give `fb.Model(formula, data)`, or `fb.Blueprint(formula, design)`."
        raise UsageError(f"A {type(model).__name__} cannot be calibrated.", remedy=remedy)
    check_share("level", level, 0.01)
    building, sampling = fit_options(options)
    refuse_options(building)
    _refuse_weights(model)
    generator = Generator(model, {}, schedule)
    rehearse(partial(generator, {}))
    design = {"model": model, "schedule": schedule, "options": sorted(sampling.items())}
    work = Work(generator, [{}], {"model": partial(_ranked, model, sampling)}, design)
    seed, records = run(work, replications, seed, path, executor, workers, progress)
    return Calibration(records, seed, level)


def _refuse_weights(model: Model) -> None:
    """The ranks would not be uniform, however right the posterior."""
    for response in model.bound.responses:
        weights = response.outcome.weights(model.bound.narrowed(response).table)
        if not np.isin(weights, (0, 1)).all():
            cause = f"`{response.name}` has weights, but each row is simulated only once."
            remedy = "Remove `weights()`, and repeat each row as often as it counts."
            raise UsageError(cause, response.outcome.node.span, remedy)


def _ranked(
    model: Model, sampling: Mapping[str, Any], simulated: Simulated, seed: int
) -> tuple[Verdict, Record]:
    fit = _long_enough(with_responses(model, simulated.table), sampling, seed)
    picked = np.linspace(0, math.prod(fit.posterior.shape) - 1, DRAWS).round().astype(int)
    # The truth comes first, and then the thinned draws.
    values = {
        name: np.concatenate([simulated.unknowns[name].reshape(1, *draws.shape[1:]), draws])
        for name, draws in fit.posterior.picked(picked).items()
    }
    quantities = {
        entry.label: values[entry.node].reshape(DRAWS + 1, -1)[:, entry.index]
        for entry in fit.model.graph.population_labels.entries
    }
    blocks = Units(fit, None).blocks(values)
    quantities[LOG_LIKELIHOOD] = np.sum([block.sum(axis=1) for block in blocks], axis=0)
    generator = np.random.default_rng(seed)
    ranks = {k: _rank(v, generator) for k, v in quantities.items() if not _is_fixed(v)}
    return fit.verdict, {"ranks": ranks}


def _long_enough(model: Model, sampling: Mapping[str, Any], seed: int) -> Fit:
    """Draws thinned to one for each effective draw, or fewer, are nearly independent.

    A fit that is still too short after lengthening is unhealthy, and so is counted.
    """
    sample = partial(model.fit, seed=seed, **sampling)
    with collecting_warnings():  # The verdict of the fit that is kept says it all.
        fit = sample()
        if fit.verdict.ess < DRAWS:
            longer = min(math.ceil(2 * DRAWS / fit.verdict.ess), _MOST_LENGTHENING)
            fit = sample(draws=longer * fit.sampled.settings.draws)
    return fit


def _is_fixed(values: np.ndarray) -> bool:
    return bool(np.allclose(values, values[0], rtol=1e-12, atol=0))


def _rank(values: np.ndarray, generator: np.random.Generator) -> int:
    """How many of the rest lie below the first, with ties broken at random."""
    truth, draws = values[0], values[1:]
    return int(np.sum(draws < truth) + generator.integers(np.sum(draws == truth) + 1))
