"""Link functions, and parameters held on the link's scale so that tails keep their precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.lazy import jnp, nn, special

type Array = Any


class Typical(NamedTuple):
    """A plausible value on a link's scale, and the size of a large change in it."""

    location: float
    unit: float


class Stretch(NamedTuple):
    """A parameter with other bounds than its link's is offset + factor × g⁻¹(η)."""

    offset: float = 0.0
    factor: float = 1.0

    def undone(self, name: str) -> str:
        """g⁻¹(η), in terms of the parameter."""
        if self.factor < 0:
            return f"{self.offset:g} - {name}"
        shifted = f"{name} {'-+'[self.offset < 0]} {abs(self.offset):g}" if self.offset else name
        if self.factor == 1:
            return shifted
        return f"{f'({shifted})' if self.offset else name} / {self.factor:.3g}"


@dataclass(frozen=True)
class Link:
    """A link g, from a parameter within `bounds` to a linear predictor η.

    `g` is given the array library to use, as binding calls it without JAX; the other functions use
    `lazy.jnp`. `log_inverse` is log g⁻¹(η) and `log_complement` is log(1 − g⁻¹(η)), for where the
    plain formulas would lose the tails. A `symmetric` link has 1 − g⁻¹(η) = g⁻¹(−η).
    Where g⁻¹ `has_pole`, a normal η gives the parameter no mean.

    `unit` is a large change in η, on which default priors are built; it is None where η carries
    the data's units. Families that list the link named in `like` offer this one too. It then needs
    no `unit`, as it takes the change that matches that link's at the outcome's own level.
    """

    name: str
    g: Callable[[Array, Any], Array]
    inverse: Callable[[Array], Array]
    log_inverse: Callable[[Array], Array] | None = None
    log_complement: Callable[[Array], Array] | None = None
    unit: float | None = None
    symmetric: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)
    like: str = ""
    is_identity: bool = False
    is_log_odds: bool = False
    has_pole: bool = False

    def __post_init__(self) -> None:
        if self.like and LINKS[self.like].unit:
            object.__setattr__(self, "unit", self._matched_unit(0.5))

    def forward(self, value: float) -> float:
        return float(self.g(np.float64(value), np))

    def function(self, value: Array) -> Array:
        return self.g(value, jnp)

    def typical(self, values: np.ndarray) -> Typical:
        """Where the values lie on this scale."""
        mean, (lower, upper) = float(np.mean(values)), self.bounds
        if not lower < mean < upper:
            # Half an observation keeps an all-or-nothing outcome on the scale.
            mean = float(np.clip(mean, lower + 0.5 / len(values), upper - 0.5 / len(values)))
        location = self.forward(mean)
        if self.unit is not None:
            return Typical(location, self._matched_unit(mean) if self.like else self.unit)
        sd = float(np.std(values)) or abs(mean) or 1.0
        step = 1e-6 * min(sd, mean - lower)
        slope = 1.0 if self.is_identity else (self.forward(mean + step) - location) / step
        return Typical(location, sd * abs(slope))

    def _matched_unit(self, value: float) -> float:
        other, nearby = LINKS[self.like], value * (1 - 1e-6)
        own, theirs = (link.forward(value) - link.forward(nearby) for link in (self, other))
        return (other.unit or 1) * abs(own / theirs)

    def of(self, name: str) -> str:
        return name if self.is_identity else f"{self.name}({name})"


def log1mexp(x: Array) -> Array:
    """log(1 − eˣ) for x < 0."""
    return jnp.log(-jnp.expm1(x))


def _log_logistic(eta: Array) -> Array:
    # Unlike JAX's own, this and its derivative share one exponential.
    is_low = eta < 0
    return jnp.where(is_low, eta, 0) - jnp.log1p(jnp.exp(jnp.where(is_low, eta, -eta)))


def _probit(p: Array, xp: Any) -> Array:
    return NormalDist().inv_cdf(p) if xp is np else special.ndtri(p)


ABOVE_ZERO, ZERO_TO_ONE = (0.0, math.inf), (0.0, 1.0)
PROBABILITY_LINKS = ("logit", "probit", "cloglog")
_LINKS = (
    Link("identity", lambda x, xp: xp.asarray(x), lambda eta: eta, is_identity=True),
    Link(
        "log",
        lambda x, xp: xp.log(x),
        lambda eta: jnp.exp(eta),
        log_inverse=lambda eta: eta,
        unit=1,
        bounds=ABOVE_ZERO,
    ),
    Link("sqrt", lambda x, xp: xp.sqrt(x), lambda eta: eta**2, bounds=ABOVE_ZERO),
    Link("inverse", lambda x, xp: 1 / x, lambda eta: 1 / eta, bounds=ABOVE_ZERO, has_pole=True),
    Link(
        "logm1",
        lambda x, xp: xp.log(x - 1),
        lambda eta: 1 + jnp.exp(eta),
        unit=0.5,
        bounds=(1.0, math.inf),
    ),
    Link(
        "atanh", lambda x, xp: xp.atanh(x), lambda eta: jnp.tanh(eta), unit=0.4, bounds=(-1.0, 1.0)
    ),
    Link(
        "logit",
        lambda p, xp: xp.log(p / (1 - p)),
        lambda eta: nn.sigmoid(eta),
        log_inverse=_log_logistic,
        unit=1,
        symmetric=True,
        bounds=ZERO_TO_ONE,
        is_log_odds=True,
    ),
    Link(
        "probit",
        _probit,
        lambda eta: special.ndtr(eta),
        log_inverse=lambda eta: special.log_ndtr(eta),
        unit=0.6,
        symmetric=True,
        bounds=ZERO_TO_ONE,
    ),
)
LINKS = {link.name: link for link in _LINKS}


def register_link(link: Link) -> None:
    """docs/internals.md has an example."""
    LINKS[link.name] = link


class Linked:
    """The parameter g⁻¹(η), for the link g."""

    def __init__(self, link: str, eta: Array) -> None:
        self.link, self.eta = LINKS[link], eta

    @property
    def value(self) -> Array:
        return self.link.inverse(self.eta)

    @property
    def log(self) -> Array:
        return self.link.log_inverse(self.eta) if self.link.log_inverse else jnp.log(self.value)

    @property
    def log_complement(self) -> Array:
        """log(1 − p), for a probability p."""
        if self.link.symmetric:
            return Linked(self.link.name, -self.eta).log
        if self.link.log_complement:
            return self.link.log_complement(self.eta)
        return jnp.log1p(-self.value)

    @property
    def log_odds(self) -> Array:
        return self.eta if self.link.is_log_odds else self.log - self.log_complement

    def log_chance_of(self, happened: Array) -> Array:
        """log p where the event happened, and log(1 − p) where it did not."""
        if self.link.symmetric:
            return Linked(self.link.name, jnp.where(happened, 1.0, -1.0) * self.eta).log
        return jnp.where(happened, self.log, self.log_complement)
