"""Arguments that take one value or several."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from formulaic_bayes.errors import UsageError


def one_or_several(given: Any, *whole: type) -> list[Any]:
    """Text is one value, and so is anything that is not iterable or is of a type in `whole`."""
    is_one = isinstance(given, (str, *whole)) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def listed(names: str | Iterable[str]) -> list[str]:
    found = one_or_several(names)
    if not found:
        raise UsageError("This list is empty.", remedy="Name at least one.")
    return found
