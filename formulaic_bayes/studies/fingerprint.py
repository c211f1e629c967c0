"""A digest of a study's design that is the same in every process, and changes when it does.

Pickles will not serve: they hold file names, line numbers and the order of sets. Nor will joblib's
hash, which knows a function only by its name.
"""

from __future__ import annotations

import dis
import hashlib
import importlib
import importlib.util
import logging
import os
import pickle
import random
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from operator import methodcaller
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.model import Fit, Model

_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)
_READS = ("LOAD_GLOBAL", "LOAD_NAME")
_REDUCERS = cloudpickle.Pickler.dispatch_table


def fingerprint(value: object) -> str:
    walk = _Walk()
    digests = [walk.digest(value)]
    # The list grows as definitions refer to others.
    digests += (walk.digest(_definition(each)) for each in walk.definitions)
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def table_digest(table: pd.DataFrame) -> str:
    """To six figures, since machines differ in the last."""
    return hashlib.sha256(table.to_csv(float_format="%.6g").encode()).hexdigest()[:16]


def is_users(definition: object) -> bool:
    """Whether this is a function, class or module that no library supplies."""
    match definition:
        case FunctionType():
            file = definition.__code__.co_filename
        case ModuleType():
            file = vars(definition).get("__file__") or "<frozen"
        case type():
            if definition.__module__ in sys.builtin_module_names:
                # Code that was run with no module's name takes that of `builtins`.
                return any(map(is_users, vars(definition).values()))
            file = getattr(sys.modules.get(definition.__module__), "__file__", None) or ""
        case _:
            return False
    return not file.startswith((*_LIBRARIES, "<frozen"))


class _Walk:
    """The user's functions, classes and modules are numbered as they are met, and read once."""

    def __init__(self) -> None:
        self.definitions: list[Any] = []
        self._numbers: dict[int, int] = {}

    def digest(self, value: object, within: tuple[object, ...] = ()) -> str:
        """`within` holds the enclosing values, so that a value may refer to itself."""
        if any(value is outer for outer in within):
            return "itself"
        within = (*within, value)
        if is_users(value):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.definitions)
                self.definitions.append(value)
            return f"{self._numbers[id(value)]} {getattr(value, '__qualname__', '')}"
        parts = _parts(value)
        if isinstance(value, Set):
            parts = sorted(value, key=lambda each: _Walk().digest(each, within))
        if is_users(type(value)):
            parts = [type(value), object.__getstate__(value), parts]
        if not isinstance(parts, bytes):
            parts = " ".join(self.digest(part, within) for part in parts).encode()
        return hashlib.sha256(parts).hexdigest()


def _definition(value: FunctionType | ModuleType | type) -> list[Any]:
    members = {name: x for name, x in vars(value).items() if not _is_bookkeeping(name, x)}
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, members, _read_by(value)]
    return [getattr(value, "__bases__", ()), sorted(members.items())]


def _is_bookkeeping(name: str, member: object) -> bool:
    """What Python adds to a class or a module: its place, its docstring, and caches."""
    is_special = name.startswith("__") and name.endswith("__")
    return name in ("_abc_impl", "_value2member_map_") or (is_special and not callable(member))


def _parts(value: Any) -> bytes | list[Any]:
    match value:
        case np.generic():
            return repr(value.item()).encode()
        case None | int() | float() | complex() | str() | bytes():
            return repr(value).encode()
        case np.random.RandomState() | np.random.Generator() | random.Random() | logging.Logger():
            # SciPy's distributions hold NumPy's global state, which differs in every process.
            return [type(value)]
        case list() | tuple() | range() | Set():
            return list(value)
        case Mapping():
            return list(value.items())
        case np.ndarray():
            cells = value.tolist() if value.dtype == object else value.tobytes()
            return [value.shape, str(value.dtype), cells]
        case pd.Series():
            return [value.to_frame()]
        case pd.DataFrame():
            declared = [
                [kind.ordered, *kind.categories]
                if isinstance(kind, pd.CategoricalDtype)
                else kind.name
                for kind in value.dtypes
            ]
            return [value.to_csv(), declared, value.attrs]
        case Table():
            return [value.frame, value.tables, value.functions]
        case Model():
            return [str(value.program), value.bound.whole_table, value.plan]
        case Fit():
            return [value.model, value.sampled.values]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case FunctionType():
            # A library's function counts by name, and by any of the user's that it wraps.
            wrapped = [*_enclosed(value), *vars(value).values()]
            return [value.__module__, value.__qualname__, *filter(is_users, wrapped)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case ModuleType() | type():
            return [value.__name__]
    if "__wrapped__" in (state := getattr(value, "__dict__", {})):
        return [type(value), state["__wrapped__"]]  # The rest is the decorator's cache.
    try:
        recipe = _REDUCERS.get(type(value), methodcaller("__reduce_ex__", 4))(value)
    except (pickle.PicklingError, TypeError, RuntimeError):  # Such as a lock or a connection.
        return [type(value), state]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _enclosed(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]


def _read_by(function: FunctionType) -> list[Any]:
    """Its enclosed and global variables, and the user's modules that it imports as it runs."""
    steps = list(_instructions(function.__code__))
    names = {each.argval for each in steps if each.opname in _READS} & function.__globals__.keys()
    imported = sorted({each.argval for each in steps if each.opname == "IMPORT_NAME"})
    read = [function.__globals__[name] for name in sorted(names)]
    return [*_enclosed(function), *read, *map(_users_module, imported)]


def _users_module(name: str) -> ModuleType | None:
    with suppress(ImportError, ValueError):
        found = importlib.util.find_spec(name.partition(".")[0])
        if found and found.has_location and not str(found.origin).startswith(_LIBRARIES):
            return importlib.import_module(name)
    return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _instructions(inner)
