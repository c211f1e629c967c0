"""Threads that do the work, while the calling thread shows progress and hears Ctrl-C."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

from tqdm.auto import tqdm

from formulaic_bayes.backend.compiling import precision

_POLL_SECONDS = 0.1


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """More chains at once than cores would make XLA's memory grow with every iteration."""

    def __init__(self, chains: int, cores: int | None, progress: bool | None) -> None:
        self._chains = ThreadPoolExecutor(min(chains, cores or chains, usable_cores()))
        self._background = ThreadPoolExecutor(3)
        self.stopped = threading.Event()
        self._lock, self._done = threading.Lock(), 0
        layout = "{desc:<12}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        disable = None if progress is None else not progress
        self._bar = tqdm(total=1, desc="compiling", disable=disable, leave=False, bar_format=layout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped.set()
        for pool in (self._chains, self._background):
            pool.shutdown(wait=False, cancel_futures=True)
        self._bar.close()

    def begin(self, stage: str, total: int) -> None:
        self._done = 0
        self._bar.set_description_str(stage, refresh=False)
        self._bar.reset(total)

    def count(self, transitions: int) -> None:
        with self._lock:
            self._done += transitions

    def in_background[Result](self, work: Callable[[], Result]) -> Future[Result]:
        return self._background.submit(_precisely, work)

    def in_parallel[Result](
        self, work: Callable[[Any], Result], items: Iterable[Any]
    ) -> list[Result]:
        return list(
            map(self.result, [self._chains.submit(_precisely, work, each) for each in items])
        )

    def result[Result](self, future: Future[Result]) -> Result:
        while not wait([future], _POLL_SECONDS).done:
            self._bar.update(self._done - self._bar.n)
        self._bar.update(self._done - self._bar.n)
        return future.result()


def _precisely[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    with precision():
        return work(*arguments)
