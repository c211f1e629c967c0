"""The container: a manifest in JSON, and arrays of numbers."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.errors import FileError

FORMAT = "formulaic_bayes fit"
VERSION = 2
SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MANIFEST = "manifest"


class Contents(NamedTuple):
    """`arrays` are named by the package, never by the user. `title` is for people alone."""

    manifest: dict[str, Any]
    arrays: Mapping[str, np.ndarray]
    title: str = ""


def encode(contents: Contents) -> bytes:
    """In memory, since HDF5 does not recover from a failed write."""
    import h5netcdf

    text = json.dumps(contents.manifest, allow_nan=False, default=np.generic.item)
    arrays = {_MANIFEST: np.frombuffer(text.encode("ascii"), np.uint8), **contents.arrays}
    buffer = io.BytesIO()
    # HDF5 1.10's layout has checksums on its own structures, too.
    with h5netcdf.File(buffer, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=FORMAT, format_version=VERSION, title=contents.title)
        for name, array in arrays.items():
            axes = tuple(f"{name}_axis{at}" for at in range(array.ndim))
            file.dimensions.update(zip(axes, array.shape, strict=True))
            # Draws are noise, which compresses little and slowly.
            packing = {} if name.startswith("draws") else {"compression": "gzip", "shuffle": True}
            file.create_variable(name, axes, data=array, fletcher32=True, **packing)
    return buffer.getvalue()


def decode(source: BinaryIO, name: str) -> Contents:
    import h5py

    foreign = FileError(
        f"`{name}` is not a saved fit.", remedy="Name a file that `fit.save` or `--save` wrote."
    )
    if source.read(len(SIGNATURE)) != SIGNATURE:
        raise foreign
    # h5netcdf prints a traceback when it discards a file that it failed to open.
    with h5py.File(source, "r") as file:
        if str(file.attrs.get("format")) != FORMAT:
            raise foreign
        if (version := file.attrs["format_version"].item()) > VERSION:
            cause = f"`{name}` is in format {version}, and this release reads up to {VERSION}."
            raise FileError(cause, remedy="Upgrade formulaic_bayes.")
        variables = {key: each for key, each in file.items() if not each.is_scale}
        size = sum(each.size for each in variables.values())
        limits.enforce(size, 4 * limits.RESULT_CELLS, "saved numbers", "Save fewer columns.")
        arrays = {key: each[...] for key, each in variables.items()}
    manifest = json.loads(arrays.pop(_MANIFEST).tobytes())
    return Contents(manifest | {"conventions": []} if version == 1 else manifest, arrays)
