"""Arguments that take one value or several."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def one_or_several(given: Any, *whole: type) -> list[Any]:
    """Text is one value, and so is anything that is not iterable or is of a type in `whole`."""
    is_one = isinstance(given, (str, *whole)) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)
