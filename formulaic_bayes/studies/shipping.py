"""A study as bytes, which any executor can carry, lambdas and all."""

from __future__ import annotations

import io
import pickle
import zlib
from functools import lru_cache
from typing import Any

import cloudpickle

from formulaic_bayes.backend.compiling import foreign_families
from formulaic_bayes.components.families.base import register_family
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, collecting_warnings
from formulaic_bayes.model import Model
from formulaic_bayes.results.fit import Fit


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


def packed(work: object) -> bytes:
    """The user's families go first, since the models need them."""
    stream = io.BytesIO()
    try:
        for part in (foreign_families(), work):
            _Packer(stream).dump(part)
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"The study cannot be sent to other processes: {error}.",
            remedy="Open files and connections inside your functions, or give `workers=1`.",
        ) from None
    return zlib.compress(stream.getvalue())


@lru_cache(maxsize=1)
def unpacked(parcel: bytes) -> Any:
    stream = io.BytesIO(zlib.decompress(parcel))
    for family in pickle.load(stream):
        register_family(family)
    return pickle.load(stream)
