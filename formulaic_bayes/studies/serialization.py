"""A study as bytes, which any executor can carry, lambdas and all."""

from __future__ import annotations

import io
import os
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

import cloudpickle

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, collecting_warnings
from formulaic_bayes.families.base import foreign_families, register_family
from formulaic_bayes.model import Fit, Model
from formulaic_bayes.studies.fingerprint import is_users

_UNPICKLABLE = (pickle.PicklingError, TypeError)
# Unpickling a class where it was defined would cut its methods off from the user's variables.
_sent_from_here: dict[bytes, object] = {}


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A model travels as its formula and table, and is built again on arrival."""
        if isinstance(value, Model):
            return _rebuilt, (type(value), value.formula, value.bound.whole_table, value.plan)
        if isinstance(value, Fit):
            return Fit, (value.model, value.sampled, value.conditions)
        return super().reducer_override(value)


def _rebuilt(kind: type[Model], formula: str, table: Table, plan: bool) -> Model:
    with collecting_warnings():  # The user heard them when the model was first built.
        return kind(formula, table, plan=plan)


@contextmanager
def sending(work: object) -> Iterator[bytes]:
    """A parcel that threads of this process need not unpack."""
    parcel = packed(work)
    _sent_from_here[parcel] = work
    try:
        yield parcel
    finally:
        _sent_from_here.pop(parcel, None)


def received(parcel: bytes) -> Any:
    return _sent_from_here.get(parcel) or unpacked(parcel)


def packed(work: object) -> bytes:
    """The user's modules travel as they stand, or else by name, to be imported afresh."""
    with suppress(*_UNPICKLABLE), _modules_by_value():
        return _dumped(work)
    try:
        return _dumped(work)
    except _UNPICKLABLE as error:
        raise UsageError(
            f"The study cannot be sent to other processes: {error}.",
            remedy="Open files and connections inside your functions, or give `workers=1`.",
        ) from None


def _dumped(work: object) -> bytes:
    """The user's families go first, since the models need them."""
    stream = io.BytesIO()
    for part in (foreign_families(), work):
        _Packer(stream).dump(part)
    return zlib.compress(stream.getvalue())


@contextmanager
def _modules_by_value() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            if not is_users(module) or name in already or name != module.__name__:
                continue
            # A whole package would take any compiled modules with it.
            if str(module.__file__).endswith(".py") and "__path__" not in vars(module):
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


@lru_cache(maxsize=1)
def unpacked(parcel: bytes) -> Any:
    share_accelerator()
    stream = io.BytesIO(zlib.decompress(parcel))
    for family in pickle.load(stream):
        register_family(family)
    return pickle.load(stream)


def share_accelerator() -> None:
    """Unless told otherwise before it starts, JAX claims three quarters of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
