"""Reading and checking the arguments of public functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from formulaic_bayes.errors import UsageError, listing, suggest

type Names = str | Iterable[str] | None


def choose(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        remedy = suggest(str(value), choices, "choices")
        raise UsageError(f"`{name}` cannot be {value!r}.", remedy=remedy)


def one_of[T](option: str, name: str | None, known: Mapping[str, T], plural: str) -> T:
    """The one that `option=name` picks, which need not be given if there is no other."""
    if name is None and len(known) > 1:
        remedy = f"Give `{option}=` one of: {listing(known)}."
        raise UsageError(f"This model has several {plural}.", remedy=remedy)
    name = next(iter(known)) if name is None else name
    choose(option, name, list(known))
    return known[name]


def check_share(name: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise UsageError(
            f"`{name}` cannot be {value!r}.", remedy=f"Give a share, such as {example}."
        )


def one_or_several(given: Any, *whole: type) -> list[Any]:
    """Text is one value, and so is anything that is not iterable or is of a type in `whole`."""
    is_one = isinstance(given, (str, *whole)) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def listed(names: str | Iterable[str]) -> list[str]:
    found = one_or_several(names)
    if not found:
        raise UsageError("This list is empty.", remedy="Name at least one.")
    return found


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(
            f"`{name}` cannot be {value!r}.", remedy=f"Give a whole number, {least} or more."
        )


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or else a fresh one that can be reported."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    check_whole("seed", seed, 0)
    return int(seed)
