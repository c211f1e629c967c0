"""Handing out the replications that are not yet done, and keeping each as it comes back."""

from __future__ import annotations

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent import futures
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import loky
from tqdm import tqdm

from formulaic_bayes import limits
from formulaic_bayes.errors import SamplingError, UsageError, collecting_warnings, counted
from formulaic_bayes.families.base import foreign_families
from formulaic_bayes.inference.progress import progress_bar
from formulaic_bayes.inference.workers import usable_cores
from formulaic_bayes.studies.fingerprint import fingerprint, table_digest
from formulaic_bayes.studies.journal import Journal, Record, Task
from formulaic_bayes.studies.replicating import FAILED, Work
from formulaic_bayes.studies.serialization import received, sending
from formulaic_bayes.validation import check_whole

type Job = Callable[[Task], list[Record]]
type Finished = Generator[tuple[Task, list[Record]]]

_HOPELESS_AFTER = 10
_ASSUMED_WORKERS = 500
# Workers whose parent was killed leave after this long.
_IDLE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Compiled programs are kept on purpose, and loky would take them for a leak at 300 MB.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}


def run(
    work: Work,
    replications: int,
    seed: int | None,
    path: str | os.PathLike[str] | None,
    executor: Any,
    workers: int | None,
    progress: bool | None,
) -> tuple[int, dict[Task, list[Record]]]:
    """The seed, and each task's records. Settings take turns, so a stopped run is balanced."""
    check_whole("replications", replications, 1)
    check_whole("workers", 1 if workers is None else workers, 1)
    settings = len(work.settings)
    remedy = "Split the study, with a seed for each part."
    limits.enforce(replications * settings, limits.DATA_SETS, "data sets", remedy)
    tasks = [Task(each, setting) for each in range(replications) for setting in range(settings)]
    parts = {**work.design, "families": foreign_families()}
    design = {name: fingerprint(part) for name, part in parts.items()}
    with _kept_in(path) as file:
        journal = Journal(file, design, seed)
        _check_tables(work, journal)
        left = [task for task in tasks if task not in journal.done]
        done = len(tasks) - len(left)
        bar = progress_bar(progress, total=len(tasks), initial=done, unit="data set", smoothing=0)
        job = partial(work, journal.seed)
        with bar, closing(_finished(job, left, executor, workers)) as finished:
            _keep(finished, journal, bar)
    return journal.seed, {task: journal.done[task] for task in tasks}


def _check_tables(work: Work, journal: Journal) -> None:
    """No fingerprint sees a file that a generator opens, so one table a setting is drawn again."""
    kept = {k.setting: (k, x[0]["table"]) for k, x in journal.done.items() if "table" in x[0]}
    for task, digest in kept.values():
        with collecting_warnings():
            if table_digest(work.simulated(journal.seed, task).table) != digest:
                raise journal.differing(["simulated tables"])


def _keep(finished: Finished, journal: Journal, bar: tqdm) -> None:
    """Until some fit succeeds, failures are held back: they may be a mistake to be corrected."""
    held: list[tuple[Task, list[Record]]] = []
    counts = Counter(fit["status"] for fits in journal.done.values() for fit in fits)
    for task, fits in finished:
        held.append((task, fits))
        counts.update(fit["status"] for fit in fits)
        while held and counts[FAILED] < counts.total():
            journal.add(*held.pop())
        if len(held) == _HOPELESS_AFTER:
            break
        bar.set_postfix(counts, refresh=False)
        bar.update()
    if held:
        cause = f"Every fit to the first {counted(len(held), 'data set')} failed, and one said:"
        raise SamplingError(cause, remedy=held[0][1][0]["message"])


@contextmanager
def _kept_in(path: str | os.PathLike[str] | None) -> Iterator[Path]:
    """Without a path, a temporary file that outlives only an unfinished run."""
    if isinstance(path, str | os.PathLike):
        yield Path(path).expanduser()
        return
    if path is not None:
        raise UsageError(f"`path` cannot be {path!r}.", remedy='Give one such as "study.jsonl".')
    handle, name = tempfile.mkstemp(prefix="formulaic_bayes_study_", suffix=".jsonl")
    os.close(handle)
    try:
        yield (file := Path(name))
    except BaseException as error:
        if file.stat().st_size:
            error.add_note(f"To resume, repeat the call with `path={name!r}`.")
        else:
            file.unlink()
        raise
    file.unlink()


def _finished(job: Job, tasks: list[Task], executor: Any, workers: int | None) -> Finished:
    own = vars(executor) if isinstance(executor, futures.ProcessPoolExecutor) else {}
    if own and own["_mp_context"].get_start_method() == "fork":
        # A fork of a process that has started JAX hangs, so fresh processes do this pool's work.
        start = (own["_initializer"], own["_initargs"])
        yield from _in_processes(job, tasks, own["_max_workers"], start)
    elif executor is not None:
        yield from _through(_as_executor(executor), job, tasks, workers or _ASSUMED_WORKERS)
    elif (count := min(workers or usable_cores(), len(tasks))) <= 1:
        yield from ((task, job(task)) for task in tasks)
    else:
        yield from _in_processes(job, tasks, count, (None, ()))


def _in_processes(job: Job, tasks: list[Task], count: int, start: tuple[Any, Any]) -> Finished:
    """Unlike multiprocessing, loky never imports the user's script again."""
    if not (count := min(count, len(tasks))):
        return
    pool = loky.ProcessPoolExecutor(
        count, timeout=_IDLE_SECONDS, initializer=_prepare_worker, initargs=start, env=_ENVIRONMENT
    )
    try:
        yield from _through(pool, job, tasks, count)
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_worker(initializer: Any, arguments: tuple[Any, ...]) -> None:
    """tqdm's own lock is a semaphore, which a worker that is stopped would leak."""
    tqdm.set_lock(threading.RLock())
    if initializer:
        initializer(*arguments)


def _as_executor(given: Any) -> Executor:
    if isinstance(given, Executor):
        return given
    if not hasattr(given, "get_executor"):
        remedy = "Give a `concurrent.futures` executor, or a Dask `Client`."
        raise UsageError(f"`executor` cannot be {given!r}.", remedy=remedy)
    return given.get_executor(pure=False)


def _through(executor: Executor, job: Job, tasks: list[Task], workers: int) -> Finished:
    """Each task carries the whole study, so only enough are out to keep the workers busy."""
    waiting = iter(tasks)
    out: dict[Future[list[Record]], Task] = {}
    try:
        with sending(job) as parcel:
            while True:
                for task in islice(waiting, 2 * workers - len(out)):
                    out[executor.submit(_replicate, parcel, *task)] = task
                if not out:
                    return
                done = wait(out, return_when=FIRST_COMPLETED).done
                # What has been won is kept before any error is raised.
                for future in sorted(done, key=lambda x: x.cancelled() or bool(x.exception())):
                    yield out.pop(future), future.result()
    except BrokenExecutor as error:
        remedy = "Resume the study; if memory ran out, with fewer `workers`."
        raise SamplingError("A worker process died.", remedy=remedy) from error
    finally:
        for future in out:
            future.cancel()


def _replicate(parcel: bytes, replication: int, setting: int) -> list[Record]:
    return received(parcel)(Task(replication, setting))
