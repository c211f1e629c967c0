"""One replication and the records of its fits, alike for studies and calibrations."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import Error, UsageError, collecting_warnings, counted
from formulaic_bayes.inference.draws import Settings
from formulaic_bayes.model import split_options
from formulaic_bayes.results.diagnostics.verdict import Verdict
from formulaic_bayes.studies.fingerprint import table_digest
from formulaic_bayes.studies.generating import Generator, Setting, Simulated
from formulaic_bayes.studies.journal import Record, Task
from formulaic_bayes.studies.serialization import share_accelerator

# From a table and a seed: the verdict, if there was a fit, and what was found.
type Attempt = Callable[[Simulated, int], tuple[Verdict | None, Record]]

HEALTHY, UNHEALTHY, FAILED = "healthy", "unhealthy", "failed"
FIT_COLUMNS = ["status", "r_hat", "ess", "divergences", "seconds", "message"]
_REHEARSALS = 10
_UNATTENDED = {"cores": 1, "quiet": True}


@dataclass(frozen=True)
class Work:
    """Each replication draws a table under one setting, and makes every named attempt on it.

    `design` has everything that decides the results, by the name under which a change is reported.
    """

    generator: Generator
    settings: list[Setting]
    attempts: Mapping[str, Attempt]
    design: Mapping[str, object]

    def __call__(self, seed: int, task: Task) -> list[Record]:
        """A record for each attempt, with the digest of its "table"."""
        try:
            with collecting_warnings():
                simulated = self.simulated(seed, task)
        except MemoryError:
            raise
        except Exception as error:
            return [{"model": name} | _failure(error) for name in self.attempts]
        digest, (_, fit_seed) = table_digest(simulated.table), _seeds(seed, task)
        return [
            {"model": name, "table": digest} | _recorded(attempt, simulated, fit_seed)
            for name, attempt in self.attempts.items()
        ]

    def simulated(self, seed: int, task: Task) -> Simulated:
        data_seed, _ = _seeds(seed, task)
        return self.generator(self.settings[task.setting], data_seed)


def _seeds(seed: int, task: Task) -> tuple[int, int]:
    """For the data, and for fitting them. They have 32 bits, the most that some libraries take."""
    data, fit = np.random.SeedSequence(seed, spawn_key=task).generate_state(2)
    return int(data), int(fit)


def _recorded(attempt: Attempt, simulated: Simulated, seed: int) -> Record:
    """What the attempt found, with its health and warnings; or else why it failed."""
    began = time.perf_counter()
    with collecting_warnings() as warnings:
        try:
            verdict, record = attempt(simulated, seed)
        except MemoryError:
            raise  # The machine's failure, which resuming may mend.
        except Exception as error:
            return _failure(error) | {"seconds": time.perf_counter() - began}
    record["status"] = HEALTHY
    if verdict:
        record |= {"r_hat": verdict.r_hat, "ess": verdict.ess, "divergences": verdict.divergences}
        record["status"] = HEALTHY if verdict.healthy else UNHEALTHY
        warnings += [str(verdict)] * (not verdict.healthy)
    record["message"] = "\n".join(dict.fromkeys(warnings))
    return record | {"seconds": time.perf_counter() - began}


def _failure(error: Exception) -> Record:
    message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return {"status": FAILED, "message": message}


def rehearse(check: Callable[[int], object]) -> None:
    """Raise a mistake at once, and not in every replication. Any one seed may fail by chance."""
    share_accelerator()
    errors = []
    for number in range(_REHEARSALS):
        try:
            check(_seeds(0, Task(number, 0))[0])
            return
        except Exception as error:
            errors.append(error)
    raise errors[0]


def fit_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for building each model and for fitting it, checked before any work is done."""
    building, sampling = split_options(options)
    if unusable := sampling.keys() & _UNATTENDED.keys():
        remedy = "Use `workers=` for how many fits run at once, and `progress=False` for silence."
        raise UsageError(f"`{unusable.pop()}` is for a single fit.", remedy=remedy)
    Settings(0, **{k: v for k, v in sampling.items() if k in Settings.__dataclass_fields__})
    return building, sampling | _UNATTENDED


def tally(fits: pd.DataFrame) -> list[str]:
    """How the fits went, with the commonest reasons for failing."""
    counts = fits["status"].value_counts()
    shown = ", ".join(f"{counts.get(each, 0):,} {each}" for each in (HEALTHY, UNHEALTHY, FAILED))
    reasons = fits.loc[fits["status"] == FAILED, "message"].value_counts().head(3)
    return [
        f"{counted(len(fits), 'fit')}: {shown}.",
        *(f"  {count:,} failed: {text.partition('\n')[0]}" for text, count in reasons.items()),
    ]
