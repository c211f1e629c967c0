"""Compiled programs on disk.

A cached program is code, so the folder must be the user's alone. Any trouble with the cache only
costs a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock

FOLDER_VARIABLE = "FORMULAIC_BAYES_CACHE"
_MOST_BYTES = 500 * 2**20
_DIGEST_BYTES = 32
# The holder of a lock may have been suspended.
_LONGEST_WAIT_SECONDS = 120


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        path = _private_folder() / f"{key}.program"
        stored = path.read_bytes()
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest == hashlib.sha256(payload).digest():
            with contextlib.suppress(OSError):
                path.touch()  # The least recently used go first.
            return payload
    return None


def write(key: str, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = _private_folder()
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / "draft"
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder / f"{key}.program")
        kept = 0
        for path in sorted(folder.glob("*.program"), key=lambda each: -each.stat().st_mtime):
            kept += path.stat().st_size
            if kept > _MOST_BYTES:
                path.unlink()


@contextlib.contextmanager
def claimed(key: str) -> Iterator[None]:
    """Wait for any other thread or process that is compiling this program."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            path = _private_folder() / f"{key}.lock"
            held.enter_context(FileLock(path, timeout=_LONGEST_WAIT_SECONDS))
            held.callback(_remove, path)
        yield


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _private_folder() -> Path:
    root = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("formulaic_bayes")
    folder = Path(root) / "programs"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"Others can write to {folder}.")
    return folder
