"""A digest of a study's design that is the same in every process, and changes when it does.

Pickles will not serve: they hold file names, line numbers and the order of sets.
"""

from __future__ import annotations

import dis
import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.model import Model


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
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *_read_by(value)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case ModuleType():
            return [value.__name__]
        case type():
            return [value.__qualname__, _methods(value) if value.__module__ == "__main__" else None]
    if inspect.isroutine(value) or not getattr(value, "__dict__", None):
        return cloudpickle.dumps(value)
    return [type(value), vars(value)]


def _methods(kind: type) -> dict[str, FunctionType]:
    return {name: each for name, each in vars(kind).items() if isinstance(each, FunctionType)}


def _read_by(function: FunctionType) -> Iterator[Any]:
    """Its enclosed and global variables. Other modules' functions count only by name."""
    if function.__module__.partition(".")[0] == __name__.partition(".")[0]:
        return
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for name in sorted(_names(function.__code__) & function.__globals__.keys()):
        value = function.__globals__[name]
        is_foreign = inspect.isroutine(value) and value.__module__ != function.__module__
        yield value.__name__ if is_foreign else value


def _names(code: CodeType) -> set[str]:
    """The global variables that the code reads, which leaves out attributes of the same name."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return own.union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
