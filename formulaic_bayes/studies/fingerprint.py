"""A digest of a study's design that is the same in every process, and changes when it does.

Pickles will not serve: they hold file names, line numbers and the order of sets.
"""

from __future__ import annotations

import dis
import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Mapping, Set
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.model import Model
from formulaic_bayes.results.fit import Fit

_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), Path(__file__).parents[1])
)


def fingerprint(value: object, within: tuple[object, ...] = ()) -> str:
    """`within` holds the enclosing values, so that a function may refer to itself."""
    if any(value is outer for outer in within):
        return "itself"
    parts = _parts(value)
    if not isinstance(parts, bytes):
        parts = " ".join(fingerprint(part, (*within, value)) for part in parts).encode()
    return hashlib.sha256(parts).hexdigest()


def _parts(value: Any) -> bytes | list[Any]:
    match value:
        case None | int() | float() | complex() | str() | bytes():
            return repr(value.item() if isinstance(value, np.generic) else value).encode()
        case np.generic():
            return repr(value.item()).encode()
        case np.random.RandomState() | np.random.Generator():
            # SciPy's distributions hold NumPy's global state, which differs in every process.
            return [type(value)]
        case list() | tuple() | range():
            return list(value)
        case Set():
            return sorted(map(fingerprint, value))
        case Mapping():
            return list(value.items())
        case np.ndarray():
            return [value.shape, value.tolist() if value.dtype == object else value.tobytes()]
        case pd.Series():
            return [value.to_frame()]
        case pd.DataFrame():
            declared = [list(getattr(kind, "categories", ())) for kind in value.dtypes]
            return [value.to_csv(), list(map(str, value.dtypes)), declared]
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
        case FunctionType() if _is_users(value.__code__.co_filename):
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *_read_by(value)]
        case FunctionType():
            return [value.__module__, value.__qualname__]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case ModuleType() if (file := getattr(value, "__file__", None)) and _is_users(file):
            return Path(file).read_bytes()
        case ModuleType():
            return [value.__name__]
        case type():
            file = getattr(sys.modules.get(value.__module__), "__file__", None)
            own = vars(value).values() if _is_users(file or "") else ()
            return [value.__qualname__, *(each for each in own if isinstance(each, FunctionType))]
    if getattr(value, "__dict__", None):
        return [type(value), vars(value)]
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError):  # A lock or a connection holds nothing of a design.
        return [type(value)]


def _is_users(file: str) -> bool:
    """Libraries count only by name."""
    return not file.startswith(_LIBRARIES)


def _read_by(function: FunctionType) -> list[Any]:
    """Its enclosed and global variables."""
    names = sorted(_globals_in(function.__code__) & function.__globals__.keys())
    enclosed = [cell for cell in function.__closure__ or () if cell != CellType()]
    return [cell.cell_contents for cell in enclosed] + [function.__globals__[x] for x in names]


def _globals_in(code: CodeType) -> set[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_in(each) for each in code.co_consts if isinstance(each, CodeType)))
