"""Finished replications on disk: a line of JSON that names the design, and then one for each.

The file only ever grows. A line that a kill cut short is passed over, and its work is done again.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.inference.draws import installed_versions
from formulaic_bayes.validation import chosen_seed

_FORMAT = "formulaic_bayes replications 1"

type Record = dict[str, Any]


class Task(NamedTuple):
    """Both count from zero."""

    replication: int
    setting: int


class Journal:
    """`design` holds a fingerprint of each part of the study. With no `seed`, the file's serves."""

    def __init__(self, path: Path, design: Mapping[str, str], seed: int | None) -> None:
        self.path = path
        self.done: dict[Task, list[Record]] = {}
        try:
            stored = path.read_bytes() if path.exists() else b""
        except OSError as error:
            raise self._unusable(error) from None
        header, *lines = stored.split(b"\n")
        if stored:
            self.seed = self._check(_parsed(header), design, seed)
        else:
            self.seed = chosen_seed(seed)
        for entry in filter(None, map(_parsed, lines)):
            self.done[Task(*entry["task"])] = entry["fits"]
        about = {"format": _FORMAT, "release": _release(), "seed": self.seed, "design": design}
        self._header = None if stored else about
        self._append("\n" if stored and not stored.endswith(b"\n") else "")

    def add(self, task: Task, fits: list[Record]) -> None:
        """The header waits for the first result, so that a false start claims no file."""
        entries = [self._header] * bool(self._header) + [{"task": task, "fits": fits}]
        self._append("".join(json.dumps(each) + "\n" for each in entries))
        self._header, self.done[task] = None, fits

    def _append(self, text: str) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise self._unusable(error) from None

    def _check(self, header: Record, design: Mapping[str, str], seed: int | None) -> int:
        if header.get("format") != _FORMAT:
            cause = f"`{self.path}` exists, and does not hold a study."
            raise UsageError(cause, remedy="Give another `path`.")
        if (release := header.get("release", "0.3.0 or earlier")) != _release():
            raise UsageError(
                f"`{self.path}` was begun with release {release}, whose defaults may differ.",
                remedy="Open it with that release, or give another `path` to start afresh.",
            )
        stored = header["design"]
        changed = [name for name in design if stored.get(name) != design[name]]
        if stored.keys() != design.keys():
            changed = ["kind"]
        if changed := changed + ["seed"] * (seed not in (None, header["seed"])):
            raise self.differing(changed)
        return header["seed"]

    def differing(self, parts: list[str]) -> UsageError:
        return UsageError(
            f"`{self.path}` holds another study, which differs in its {listing(parts)}.",
            remedy="Restore that to resume it, or give another `path` to start afresh.",
        )

    def _unusable(self, error: OSError) -> UsageError:
        cause = f"Results cannot be kept in `{self.path}`: {error.strerror}."
        return UsageError(cause, remedy="Give `path` the name of a file that can be written.")


def _release() -> str:
    return installed_versions()["formulaic_bayes"]


def _parsed(line: bytes) -> Record:
    with contextlib.suppress(ValueError):
        if isinstance(entry := json.loads(line), dict):
            return entry
    return {}
