"""The rules by which a formula and a table become a model, where releases have differed.

Loading a fit binds its formula again, so a file lists the conventions that it was fitted under.
One that a file does not list did not exist when it was saved, and is off while it is bound.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum, auto


class Convention(StrEnum):
    """Files hold these names, so none may change. Read `in_force` while binding, never later."""

    STRICT_INPUT = auto()
    """Suspect input is refused, such as a code for a missing value or the removal of no term."""
    VALUES_AS_WRITTEN = auto()
    """Single precision, respelt levels and unordered categories are read as their author meant."""
    WEIGHTED_TRANSFORMS = auto()
    """`scale`, `center`, `poly` and knots count rows by `weights()`; a weight of 0 is no row."""
    ROBUST_PRIORS = auto()
    """Priors of thresholds and varying slopes hold at a typical row; `se()` has a wide unit."""
    POSITIVE_ROOTS = auto()
    """Under the sqrt link, a negative predictor gives a mean next to zero, and not its square."""
    ROWS_BY_RESPONSE = auto()
    """Each response uses the rows that have its own columns."""
    MEMBERSHIPS_AS_IN_BRMS = auto()
    """Membership weights in brms's spelling are rescaled, as they are there."""
    DIF_FREES_VARIANCES = auto()
    """Under `dif=`, each group has its own trait sd, and only thresholds that it informs count."""
    ADAPTIVE_BASES = auto()
    """A smooth with no `k` has a basis as fine as the data ask for."""

    @property
    def in_force(self) -> bool:
        return self in _IN_FORCE.get()


_IN_FORCE = ContextVar("conventions", default=frozenset(Convention))


def in_force() -> frozenset[Convention]:
    return _IN_FORCE.get()


@contextmanager
def only(conventions: Iterable[Convention]) -> Iterator[None]:
    token = _IN_FORCE.set(frozenset(conventions))
    try:
        yield
    finally:
        _IN_FORCE.reset(token)
