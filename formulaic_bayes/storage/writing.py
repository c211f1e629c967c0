"""Writing a file whole, or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from formulaic_bayes.errors import FileError, UsageError


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise UsageError(f"{path!r} is not a path.", remedy='Give one such as "fit.nc".')
    return Path(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111 (Path raises on `~nobody`)


def writable(path: Any) -> Path:
    """The file that a path leads to, once it is known that one can be written there."""
    with _explained(path):
        target = as_path(path).resolve()
        if not target.parent.is_dir():
            cause = f"There is no folder `{target.parent}`."
            raise FileError(cause, remedy="Create it, or choose another place.")
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "not an ordinary file"
            raise FileError(f"`{path}` is {kind}.", remedy="Name a file.")
        for each in (target.parent, target):
            if each.exists() and not os.access(each, os.W_OK):
                raise FileError(f"`{each}` is read-only.", remedy="Choose another place.")
    return target


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file that takes the path's place once all of it is on the disk."""
    target = writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with _explained(path):
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _explained(path: Any) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        cause = f"`{path}` could not be written: {failure.strerror or failure}."
        remedy = "Any earlier file of that name is unchanged. Make room, or choose another place."
        raise FileError(cause, remedy=remedy) from failure
