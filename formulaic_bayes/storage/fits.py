"""A fit as plain data, and back."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, BinaryIO

import numpy as np

from formulaic_bayes import conventions
from formulaic_bayes.errors import DataWarning, Error, FileError, UsageError, listing
from formulaic_bayes.inference.draws import Attempt, Draws, Settings, Weighing
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.own_families import guarded
from formulaic_bayes.storage import frames, netcdf, pairing, tables
from formulaic_bayes.storage.netcdf import Contents
from formulaic_bayes.storage.writing import replacing, writable
from formulaic_bayes.validation import Names

type Functions = Mapping[str, Callable[..., Any]]
type Parts[M: CompiledModel] = tuple[M, Draws, tuple[str, ...]]


def save(fit: Fitted, path: Any, *, columns: Names = None) -> None:
    """Write one netCDF file, for `fb.load`.

    It holds the columns that the formula names, and any further `columns`, or "all".
    """
    check_destination(path)
    content = encoded(fit, columns)
    try:
        read(type(fit.model), io.BytesIO(content), "the file", functions_of(fit))
    except FileError as failure:
        cause = f"This fit was not saved, because it would not open again. {failure.cause}"
        remedy = 'Try `columns="all"`, and see that any `functions` always give the same values.'
        raise FileError(cause, remedy=remedy) from failure
    with replacing(path) as file:
        file.write(content)


def check_destination(path: Any) -> None:
    """A slip such as `save("data.csv")` must not cost the data."""
    target = writable(path)
    if target.suffix.lower() != ".nc" and target.exists():
        with target.open("rb") as file:
            if file.read(len(netcdf.SIGNATURE)) not in (b"", netcdf.SIGNATURE):
                cause = f"`{path}` exists, and is not a saved fit."
                raise FileError(cause, remedy="Choose another name, such as `fit.nc`.")


def functions_of(fit: Fitted) -> Functions:
    table = fit.model.bound.whole_table
    return {x: table.functions[x] for x in tables.functions_called(fit.model.program, table)}


def encoded(fit: Fitted, columns: Names) -> bytes:
    model, sampled, writer = fit.model, fit.sampled, frames.Writer()
    arrays: dict[str, np.ndarray] = {}

    def stored(array: np.ndarray) -> dict[str, Any]:
        variable = f"draws{len(arrays)}" if array.size else None
        if variable:
            arrays[variable] = array.astype(np.int8) if array.dtype == bool else array
        return {"variable": variable, "dtype": array.dtype.name, "shape": array.shape}

    manifest = {
        "formula": model.formula,
        "plan": bool(model.plan),
        "conventions": sorted(model.conventions),
        "functions": list(functions_of(fit)),
        "tables": tables.describe(model.program, model.bound.whole_table, columns, writer),
        "settings": asdict(sampled.settings),
        "attempts": [each._asdict() for each in sampled.attempts],
        "weighing": sampled.weighing and {k: str(v) for k, v in sampled.weighing._asdict().items()},
        "conditions": fit.conditions,
        "versions": dict(sampled.versions),
        "values": [
            pairing.describe(model.graph, name) | stored(each)
            for name, each in sampled.values.items()
        ],
        "statistics": {name: stored(each) for name, each in sampled.statistics.items()},
        "witness": pairing.witness(model, sampled.values),
    }
    title = "Approximate draws, by Laplace's method" if fit.approximate else "Draws by MCMC"
    return netcdf.encode(Contents(manifest, arrays | writer.arrays(), title))


def read[M: CompiledModel](
    kind: type[M], file: BinaryIO, name: str, functions: Functions, data: Any = None
) -> Parts[M]:
    """A model of this class, its draws, and their conditions. Errors call the file `name`."""
    try:
        return _unpack(kind, netcdf.decode(file, name), name, functions, data)
    except (Error, MemoryError):
        raise
    except Exception as failure:  # HDF5, JSON and pandas each have their own errors.
        cause = f"`{name}` is damaged or incomplete: {failure}"
        raise FileError(cause, remedy="Copy it again from its source, or refit.") from failure


def _unpack[M: CompiledModel](
    kind: type[M], contents: Contents, name: str, functions: Functions, data: Any
) -> Parts[M]:
    manifest, arrays, _ = contents
    if lacking := [each for each in manifest["functions"] if each not in functions]:
        raise UsageError(
            f"The formula in `{name}` calls {listing(lacking)}, and a file cannot hold functions.",
            remedy=f'Write `fb.load(path, functions={{"{lacking[0]}": ...}})`.',
        )

    def array(stored: Mapping[str, Any]) -> np.ndarray:
        found = arrays[stored["variable"]] if stored["variable"] else np.zeros(0)
        return found.astype(stored["dtype"], copy=False).reshape(stored["shape"])

    fitted_under = [conventions.Convention(name) for name in manifest["conventions"]]
    with conventions.only(fitted_under):
        table = tables.restore(manifest["tables"], frames.Reader(arrays), functions, data)
    saved = manifest["values"]
    try:
        # The table's faults were reported when it was fitted.
        with (
            warnings.catch_warnings(action="ignore", category=DataWarning),
            conventions.only(fitted_under),
        ):
            model = kind(manifest["formula"], table, plan=manifest["plan"])
        model, values = pairing.pair(model, saved, list(map(array, saved)), manifest["witness"])
    except Error as reason:
        cause = f"The model that `{name}` builds is not the one that was fitted: {reason}"
        raise FileError(cause, remedy=_remedy(manifest, data)) from None
    weighing = manifest["weighing"]
    sampled = Draws(
        values,
        {key: array(each) for key, each in manifest["statistics"].items()},
        Settings(**manifest["settings"]),
        tuple(Attempt(**each) for each in manifest["attempts"]),
        weighing and Weighing(**{key: float(each) for key, each in weighing.items()}),
        manifest["versions"],
    )
    return guarded(model), sampled, tuple(manifest["conditions"])


def _remedy(manifest: Mapping[str, Any], data: Any) -> str:
    given = ["`data`"] * (data is not None) + ["`functions`"] * bool(manifest["functions"])
    if given:
        return f"Give the {' and '.join(given)} that it was fitted with."
    release = manifest["versions"]["formulaic_bayes"]
    return f"Register any family of your own first, or else open it with release {release}."
