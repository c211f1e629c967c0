"""One replication's seeds and the record of one fit, alike for studies and calibrations."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from formulaic_bayes.errors import Error, UsageError, collecting_warnings, counted
from formulaic_bayes.inference.draws import Settings
from formulaic_bayes.model import split_options
from formulaic_bayes.results.verdict import Verdict
from formulaic_bayes.studies.journal import Record, Task
from formulaic_bayes.studies.serialization import share_accelerator

HEALTHY, UNHEALTHY, FAILED = "healthy", "unhealthy", "failed"
FIT_COLUMNS = ["status", "r_hat", "ess", "divergences", "seconds", "message"]
_REHEARSALS = 10


class Work(Protocol):
    @property
    def design(self) -> Mapping[str, object]:
        """Everything that decides the results, by the name under which a change is reported."""

    def __call__(self, seed: int, task: Task) -> list[Record]:
        """A record for each fit to one simulated table."""

    def redrawn(self, seed: int, task: Task) -> pd.DataFrame:
        """The task's table, simulated again. Its records have its `table_digest` as "table"."""


def seeds(seed: int, task: Task) -> tuple[int, int]:
    """For the data, and for fitting them. They have 32 bits, the most that some libraries take."""
    data, fit = np.random.SeedSequence(seed, spawn_key=task).generate_state(2)
    return int(data), int(fit)


def recorded(attempt: Callable[[], tuple[Verdict | None, Record]]) -> Record:
    """What the attempt found, with its health and warnings; or else why it failed."""
    began = time.perf_counter()
    with collecting_warnings() as warnings:
        try:
            verdict, record = attempt()
        except MemoryError:
            raise  # The machine's failure, which resuming may mend.
        except Exception as error:
            return failure(error) | {"seconds": time.perf_counter() - began}
    record["status"] = HEALTHY
    if verdict:
        record |= {"r_hat": verdict.r_hat, "ess": verdict.ess, "divergences": verdict.divergences}
        record["status"] = HEALTHY if verdict.healthy else UNHEALTHY
        warnings += [str(verdict)] * (not verdict.healthy)
    record["message"] = "\n".join(dict.fromkeys(warnings))
    return record | {"seconds": time.perf_counter() - began}


def failure(error: Exception) -> Record:
    message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return {"status": FAILED, "message": message}


def rehearse(attempt: Callable[[int], object]) -> None:
    """Raise a mistake at once, and not in every replication. Any one seed may fail by chance."""
    share_accelerator()
    errors = []
    for number in range(_REHEARSALS):
        try:
            attempt(seeds(0, Task(number, 0))[0])
            return
        except Exception as error:
            errors.append(error)
    raise errors[0]


def fit_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for building each model and for fitting it, checked before any work is done."""
    building, sampling = split_options(options)
    if unusable := sampling.keys() & {"cores", "quiet"}:
        remedy = "Use `workers=` for how many fits run at once, and `progress=False` for silence."
        raise UsageError(f"`{unusable.pop()}` is for a single fit.", remedy=remedy)
    Settings(0, **{k: v for k, v in sampling.items() if k in Settings.__dataclass_fields__})
    return building, sampling


def tally(fits: pd.DataFrame) -> list[str]:
    """How the fits went, with the commonest reasons for failing."""
    counts = fits["status"].value_counts()
    shown = ", ".join(f"{counts.get(each, 0):,} {each}" for each in (HEALTHY, UNHEALTHY, FAILED))
    reasons = fits.loc[fits["status"] == FAILED, "message"].value_counts().head(3)
    return [
        f"{counted(len(fits), 'fit')}: {shown}.",
        *(f"  {count:,} failed: {text.partition('\n')[0]}" for text, count in reasons.items()),
    ]
