"""Simulation-based calibration (Talts et al. 2018).

Unknowns are drawn from the prior and a table from them. If the posterior is right, each true
value's rank among independent posterior draws is uniform. The log likelihood is ranked too, since
a posterior that ignored the data would pass on the parameters alone (Modrák et al. 2023).
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError, collecting_warnings
from formulaic_bayes.model import Fit, Model, refuse_options
from formulaic_bayes.results.criteria import Units
from formulaic_bayes.results.simulation import table_and_unknowns
from formulaic_bayes.results.verdict import Verdict
from formulaic_bayes.studies.fingerprint import table_digest
from formulaic_bayes.studies.journal import Record, Task
from formulaic_bayes.studies.ranks import DRAWS, Calibration
from formulaic_bayes.studies.replicating import fit_options, recorded, rehearse, seeds
from formulaic_bayes.studies.running import run
from formulaic_bayes.studies.same_priors import with_responses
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
    work = _Calibrating(model, schedule, sampling)
    rehearse(work.simulate)
    seed, records = run(
        work,
        replications,
        1,
        seed=seed,
        path=path,
        executor=executor,
        workers=workers,
        progress=progress,
    )
    return Calibration(records, seed, level)


def _refuse_weights(model: Model) -> None:
    """The ranks would not be uniform, however right the posterior."""
    for response in model.bound.responses:
        if not np.isin(
            response.outcome.weights(model.bound.narrowed(response).table), (0, 1)
        ).all():
            cause = f"`{response.name}` has weights, but each row is simulated only once."
            remedy = "Remove `weights()`, and repeat each row as often as it counts."
            raise UsageError(cause, response.outcome.node.span, remedy)


@dataclass(frozen=True)
class _Calibrating:
    model: Model
    schedule: Any
    sampling: Mapping[str, Any]

    @property
    def design(self) -> Mapping[str, object]:
        options = sorted(self.sampling.items())
        return {"model": self.model, "schedule": self.schedule, "options": options}

    def __call__(self, seed: int, task: Task) -> list[Record]:
        return [recorded(partial(self._rank, *seeds(seed, task)))]

    def simulate(self, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        return table_and_unknowns(self.model, {}, seed, self.schedule)

    def redrawn(self, seed: int, task: Task) -> pd.DataFrame:
        return self.simulate(seeds(seed, task)[0])[0]

    def _rank(self, data_seed: int, seed: int) -> tuple[Verdict, Record]:
        table, truth = self.simulate(data_seed)
        fit = self._long_enough(with_responses(self.model, table), seed)
        picked = np.linspace(0, math.prod(fit.posterior.shape) - 1, DRAWS).round().astype(int)
        # The truth comes first, and then the thinned draws.
        values = {
            name: np.concatenate([truth[name].reshape(1, *each.shape[1:]), each[picked]])
            for name, each in fit.posterior.pooled().items()
        }
        quantities = {
            entry.label: values[entry.node].reshape(DRAWS + 1, -1)[:, entry.index]
            for entry in fit.model.graph.population_labels.entries
        }
        blocks = Units(fit, None).blocks(values)
        quantities[LOG_LIKELIHOOD] = np.sum([block.sum(axis=1) for block in blocks], axis=0)
        generator = np.random.default_rng(seed)
        ranks = {k: _rank(v, generator) for k, v in quantities.items() if not _is_fixed(v)}
        return fit.verdict, {"ranks": ranks, "table": table_digest(table)}

    def _long_enough(self, model: Model, seed: int) -> Fit:
        """Draws thinned to one for each effective draw, or fewer, are nearly independent.

        A fit that is still too short after lengthening is unhealthy, and so is counted.
        """
        sample = partial(model.fit, seed=seed, cores=1, quiet=True, **self.sampling)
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
