"""Compiling a function of an emitted model once, for this process and for later ones."""

from __future__ import annotations

import hashlib
import pickle
import platform
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache as memoised
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable

from formulaic_bayes.backend import cache
from formulaic_bayes.backend.draws import installed_versions
from formulaic_bayes.components.families.base import FAMILIES, Family

type Build = Callable[[], tuple[Callable[..., Any], tuple[Any, ...], Any]]

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # These compile about a quarter sooner and leave the sampler as fast.
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}
_MOST_IN_MEMORY = 32
_PACKAGE = Path(__file__).parents[1]

# NumPyro keeps its handlers on one global stack, so only one thread may trace at a time.
_tracing = threading.RLock()
_remembering = threading.Lock()
_recent: OrderedDict[str, tuple[Any, Any]] = OrderedDict()


@contextmanager
def precision() -> Iterator[None]:
    """Our JAX settings, for this thread only; the host program's are untouched."""
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"), jax.debug_nans(False):
        yield


@contextmanager
def tracing() -> Iterator[None]:
    import numpyro

    with _tracing, precision(), numpyro.validation_enabled(False):
        yield


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compiled(
    identity: object,
    data: Any,
    build: Build,
) -> tuple[Any, Any]:
    """A compiled function and some plain facts about it.

    `build` returns the function, example arguments and those facts, and is called only if no cache
    has them. `identity` and the shapes in `data` must between them determine all three.
    """
    shapes = jax.tree.map(lambda array: (array.shape, array.dtype.name), data)
    described = repr((identity, shapes, _environment(), list(map(id, foreign_families()))))
    key = hashlib.sha256(described.encode()).hexdigest()
    if found := _recent.get(key) or _loaded(key):
        return _remembered(key, found)
    with cache.claimed(key):
        return _remembered(key, _recent.get(key) or _loaded(key) or _built(key, build))


def _remembered(key: str, found: tuple[Any, Any]) -> tuple[Any, Any]:
    with _remembering:
        _recent[key] = found
        _recent.move_to_end(key)
        while len(_recent) > _MOST_IN_MEMORY:
            _recent.popitem(last=False)
    return found


def _loaded(key: str) -> tuple[Any, Any] | None:
    if not (stored := cache.read(key)):
        return None
    (binary, inputs, outputs), facts = pickle.loads(stored)
    with precision():
        load = serialize_executable.deserialize_and_load
        return load(binary, inputs, outputs, execution_devices=jax.devices()[:1]), facts


def _built(key: str, build: Build) -> tuple[Any, Any]:
    with tracing():
        function, examples, facts = build()
        lowered = jax.jit(function).lower(*examples)
    program = lowered.compile(compiler_options=None if on_accelerator() else _CPU_OPTIONS)
    if not foreign_families():
        cache.write(key, pickle.dumps((serialize_executable.serialize(program), facts)))
    return program, facts


def foreign_families() -> list[type[Family]]:
    """Users' families may change between sessions unseen, so only this process reuses them."""
    own = _PACKAGE.name + "."
    return [kind for kind in FAMILIES.values() if not kind.__module__.startswith(own)]


@memoised
def _environment() -> tuple[str, ...]:
    """Everything besides the model that decides what machine code comes out."""
    code = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        code.update(path.read_bytes())
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return (
        code.hexdigest(),
        jax.__version__,
        jaxlib.__version__,
        installed_versions()["numpyro"],
        platform.python_version(),
        platform.platform(),
        jax.devices()[0].device_kind,
        " ".join(name for name, present in features.items() if present),
    )
