"""Compiling a function of an emitted model once, for this process and for later ones."""

from __future__ import annotations

import ctypes
import hashlib
import os
import pickle
import platform
import re
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache as memoised
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
from jax._src import config as jax_settings
from jax.experimental import serialize_executable

from formulaic_bayes.codegen import cache
from formulaic_bayes.families.base import foreign_families
from formulaic_bayes.versions import installed_versions

type Build = Callable[[], tuple[Callable[..., Any], tuple[Any, ...], Any]]

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # These compile about a quarter sooner and leave the sampler as fast.
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}
# A sampler takes some 10 MB, so a program that was wanted only once soon gives way.
_MOST_WANTED_ONCE, _MOST_IN_MEMORY = 6, 32
# The settings by which JAX tells its own traces apart.
_SETTINGS = sorted(jax.config.values.keys() & set(jax_settings.trace_context_names()))
_PACKAGE = Path(__file__).parents[1]

# NumPyro keeps its handlers on one global stack, so only one thread may trace at a time.
_tracing = threading.RLock()
_remembering = threading.Lock()
_recent: OrderedDict[str, tuple[Any, Any]] = OrderedDict()
_requests: Counter[str] = Counter()


class Traced(NamedTuple):
    """A digest of all that a function computes, unless it `calls_python` as it runs."""

    digest: str = ""
    calls_python: bool = False

    @classmethod
    def of(cls, lowered: Any) -> Traced:
        text = lowered.as_text()
        digest = hashlib.sha256(text.encode())
        # The text leaves out large constants.
        for constant in lowered._lowering.const_args:
            is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
            digest.update(
                np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
            )
        return cls(digest.hexdigest(), bool(re.search(r"custom_call @\w+_callback", text)))


@contextmanager
def precision() -> Iterator[None]:
    """Our JAX settings, for this thread only; the host program's are untouched."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


@contextmanager
def tracing() -> Iterator[None]:
    import numpyro

    with _tracing, precision(), numpyro.validation_enabled(False):
        yield


def device() -> Any:
    """JAX's default device in this thread."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def on_accelerator() -> bool:
    return device().platform != "cpu"


def compiled(
    identity: object, data: Any, build: Build, traced: Traced | None = None
) -> tuple[Any, Any]:
    """A compiled function and some plain facts about it.

    `build` returns the function, example arguments and those facts. `identity`, which holds the
    model's source, and the shapes in `data` must between them determine all three. A user's family
    may read anything, so a model with one is also known by what it traces to: the whole function,
    or a `traced` part that holds every use of the family.
    """
    lowered = memoised(partial(lower, build))
    if traced is None:
        traced = Traced.of(lowered()[0]) if foreign_families(repr(identity)) else Traced()
    if traced.calls_python:
        return _built(*lowered())
    shapes = jax.tree.map(lambda array: (array.shape, array.dtype.name), data)
    described = repr((identity, shapes, traced, _settings(), _environment()))
    key = hashlib.sha256(described.encode()).hexdigest()
    if found := _recent.get(key) or _loaded(key):
        return _remembered(key, found)
    with cache.claimed(key):
        return _remembered(key, _recent.get(key) or _loaded(key) or _kept(key, *_built(*lowered())))


def lower(build: Build) -> tuple[Any, Any]:
    with tracing():
        function, examples, facts = build()
        return jax.jit(function).lower(*examples), facts


def _remembered(key: str, found: tuple[Any, Any]) -> tuple[Any, Any]:
    with _remembering:
        _recent[key] = found
        _recent.move_to_end(key)
        _requests[key] += 1
        for unwanted in [x for x in _recent if _requests[x] == 1][:-_MOST_WANTED_ONCE]:
            del _recent[unwanted]
        while len(_recent) > _MOST_IN_MEMORY:
            _recent.popitem(last=False)
    return found


def _loaded(key: str) -> tuple[Any, Any] | None:
    if not (stored := cache.read(key)):
        return None
    (binary, inputs, outputs), facts = pickle.loads(stored)
    with precision():
        load = serialize_executable.deserialize_and_load
        return load(binary, inputs, outputs, device().client, [device()]), facts


def _built(lowered: Any, facts: Any) -> tuple[Any, Any]:
    # A program that comes from JAX's own cache would be stored in ours without its code.
    with jax_settings.enable_compilation_cache(False):
        return lowered.compile(compiler_options=None if on_accelerator() else _CPU_OPTIONS), facts


def _kept(key: str, program: Any, facts: Any) -> tuple[Any, Any]:
    cache.write(key, pickle.dumps((serialize_executable.serialize(program), facts)))
    # glibc would keep what each compiling thread has freed. The first fits do not wait for this.
    if len(_requests) >= _MOST_WANTED_ONCE and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return program, facts


def _settings() -> tuple[object, ...]:
    with precision(), jax.default_device(chosen := device()):
        values = jax.config.values
    return [values[name] for name in _SETTINGS], chosen.device_kind, chosen.client.platform_version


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
        os.environ.get("XLA_FLAGS", ""),
        " ".join(name for name, present in features.items() if present),
    )
