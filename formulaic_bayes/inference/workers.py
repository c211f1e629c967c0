"""Threads that do the work, while the calling thread shows progress and hears Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

import jax
import loky

from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.inference.progress import progress_bar

_POLL_SECONDS = 0.1


def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    return loky.cpu_count()


class Workers:
    """More chains at once than cores would make XLA's memory grow with every iteration."""

    def __init__(self, chains: int, cores: int | None, progress: bool | None) -> None:
        self._chains = ThreadPoolExecutor(min(chains, cores or chains, usable_cores()))
        self._background = ThreadPoolExecutor(3)
        self.stopped = threading.Event()
        self._lock, self._done = threading.Lock(), 0
        layout = "{desc:<12}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        self._bar = progress_bar(progress, total=1, desc="compiling", bar_format=layout)
        self._device = jax.config.jax_default_device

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
        return self._background.submit(self._as_the_caller, work)

    def in_parallel[Result](
        self, work: Callable[[Any], Result], items: Iterable[Any]
    ) -> list[Result]:
        futures = [self._chains.submit(self._as_the_caller, work, each) for each in items]
        return list(map(self.result, futures))

    def result[Result](self, future: Future[Result]) -> Result:
        while not wait([future], _POLL_SECONDS).done:
            self._bar.update(self._done - self._bar.n)
        self._bar.update(self._done - self._bar.n)
        return future.result()

    def _as_the_caller[Result](self, work: Callable[..., Result], *arguments: Any) -> Result:
        """JAX's settings belong to a thread."""
        with precision(), jax.default_device(self._device):
            return work(*arguments)
