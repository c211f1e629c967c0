"""What a family declares. `gamma.py` is the module to imitate."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from formulaic_bayes.data.arithmetic import FUNCTIONS
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError, UsageError, listing, suggest
from formulaic_bayes.families.links import (
    ABOVE_ZERO,
    LINKS,
    ZERO_TO_ONE,
    Array,
    Link,
    Linked,
    Typical,
)
from formulaic_bayes.families.stand_ins import Given, StandIn
from formulaic_bayes.families.tails import EVERYTHING, NOTHING, Tails
from formulaic_bayes.families.truncation import Truncated
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.families import Factor
from formulaic_bayes.graph.priors import ELEMENTWISE, INF, Prior
from formulaic_bayes.lazy import jnp
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name, Node, Text


@dataclass(frozen=True)
class Support:
    """The values that a response may take, which lie within `bounds`.

    `inside` is one that is possible and is not zero.
    """

    described: str
    holds: Callable[[np.ndarray], np.ndarray]
    remedy: str = ""
    discrete: bool = False
    inside: float = 1.0
    categories: int | None = None
    bounds: tuple[float, float] = (-INF, INF)


REAL = Support("numbers", np.isfinite)
POSITIVE = Support(
    "positive numbers",
    lambda y: y > 0,
    "If there are zeros, give them a part of their own, as in `hurdle(logit, lognormal)`.",
    bounds=ABOVE_ZERO,
)
PROPORTIONS = Support(
    "proportions strictly between 0 and 1",
    lambda y: (y > 0) & (y < 1),
    "For zeros, write `zero_inflated(logit, beta)`; for successes out of n, "
    "`y | trials(n) ~ binomial()`; and divide percentages by 100.",
    inside=0.5,
    bounds=ZERO_TO_ONE,
)
COUNTS = Support(
    "whole numbers, zero or more",
    lambda y: (y >= 0) & (y == np.floor(y)),
    "For rates, model the count with `offset(log(exposure))`; for amounts, use `gamma()`.",
    discrete=True,
    bounds=ABOVE_ZERO,
)
BINARY = Support(
    "0 and 1, or two categories",
    lambda y: (y == 0) | (y == 1),
    "Write `C(y)` to treat two other numbers as categories, or a test such as `I(y > 0)`.",
    discrete=True,
    categories=2,
)


@dataclass(frozen=True)
class Auxiliary:
    """A parameter that is constant, under `prior`, unless a statement gives it predictors.

    `near` is a plausible value. The parameter may take any value that its `link` can reach.
    """

    prior: Prior
    near: float
    link: str = "log"

    def __post_init__(self) -> None:
        form = ELEMENTWISE.get(self.prior.name) if isinstance(self.prior, Prior) else None
        if form is None or len(form.arguments) != len(self.prior.arguments):
            remedy = 'Name one that `prior` statements take, as in `fb.Prior("gamma", (2, 1))`.'
            raise UsageError(f"{self.prior!r} is not a prior.", remedy=remedy)
        if self.link not in LINKS:
            remedy = suggest(str(self.link), LINKS, "links")
            raise UsageError(f"There is no link {self.link!r}.", remedy=remedy)

    @property
    def bounds(self) -> tuple[float, float]:
        return LINKS[self.link].bounds


FAMILIES: dict[str, type[Family]] = {}


def foreign_families(named_in: str | None = None) -> list[type[Family]]:
    """Those that users have registered: all of them, or the ones that some source names."""
    foreign = (
        kind for kind in FAMILIES.values() if not kind.__module__.startswith(f"{__package__}.")
    )
    return [x for x in foreign if named_in is None or re.search(rf"\b{x.name}\b", named_in)]


def register_family[Kind: type[Family]](family: Kind) -> Kind:
    """Make a family available to formulas, under its `name`."""
    if not (isinstance(family, type) and issubclass(family, Family)):
        raise UsageError(f"{family!r} is not a family.", remedy="Pass a subclass of `fb.Family`.")
    missing = [each for each in ("name", "links") if not hasattr(family, each)]
    if missing or inspect.isabstract(family):
        lacks = listing([*missing, *sorted(family.__abstractmethods__)])
        raise UsageError(f"`{family.__name__}` lacks: {lacks}.", remedy="Define them in the class.")
    name = family.name
    is_ours = name in FAMILIES and FAMILIES[name] not in foreign_families()
    if not str(name).isidentifier() or is_ours or name in FUNCTIONS:
        remedy = "Choose one word that formulas do not use already."
        raise UsageError(f"A family cannot be named {name!r}.", remedy=remedy)
    if not family.links or not set(family.links) <= LINKS.keys():
        remedy = f"Give a tuple of some of: {listing(LINKS)}."
        raise UsageError(f"The links of `{name}` cannot be {family.links!r}.", remedy=remedy)
    FAMILIES[name] = family
    return family


class ResponseModel(ABC):
    """What a formula needs of a family, or of a learning rule in a family's place.

    One that `gates_zeros` gives them a part of their own.
    """

    support: Support
    auxiliary_names: tuple[str, ...] = ()
    additions: tuple[str, ...] = ()
    gates_zeros = False

    @property
    @abstractmethod
    def parts(self) -> Mapping[str, Link]:
        """The parameters that the main formula feeds, with their links."""

    @property
    def offset_parts(self) -> tuple[str, ...]:
        """The parts that an `offset()` in the main formula feeds."""
        return tuple(self.parts)

    @property
    def collectives(self) -> Mapping[str, tuple[str, ...]]:
        """Names by which one statement reaches several parts."""
        return {}

    def describe_links(self) -> list[str]:
        return [f"{link.name} link for {part}" for part, link in self.parts.items()]

    def point_masses(self, y: np.ndarray) -> np.ndarray:
        """Where the likelihood is a probability, and not a density."""
        return np.full(len(y), self.support.discrete)


class Family(ResponseModel):
    """A distribution for a response.

    The density, mean and sampler take each part and auxiliary by name, as a `Linked`; those in
    `vectors` have a last axis of their own. `additions` are the ones that supply a parameter.
    """

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    support = REAL
    vectors: ClassVar[tuple[str, ...]] = ()
    fewest_trials = 0

    def __init__(self, link: str | None = None) -> None:
        self.link = LINKS[link or self.links[0]]

    @classmethod
    def read(cls, node: Call) -> Self:
        return cls(Arguments(node, ["link"]).choice("link", cls.offered_links()))

    @classmethod
    def offered_links(cls) -> tuple[str, ...]:
        return (*cls.links, *(name for name, link in LINKS.items() if link.like in cls.links))

    def for_response(self, node: Node, table: Table) -> Self:
        """This family, with whatever it must learn from the response's column."""
        return self

    def takes(self, addition: str) -> bool:
        if addition in ("cens", "trunc"):
            return type(self).log_tails is not Family.log_tails
        return addition == "weights" or addition in self.additions

    @property
    def parts(self) -> Mapping[str, Link]:
        return {"mu": self.link}

    def typical(self, part: str, y: np.ndarray) -> Typical:
        """Where a part lies on its link's scale; default priors are built on this."""
        return self.link.typical(y)

    def stand_in(self, part: str, y: np.ndarray, counts: np.ndarray, given: Given) -> StandIn:
        """What a smooth in this part first looks at."""
        link, support = self.link, self.support
        if "trials" in given:
            trials = given["trials"].value
            shares = StandIn.of_shares(y / np.maximum(trials, 1), counts * trials, link).values
            return StandIn(shares, counts * (trials > 0), trials)
        if link.bounds == ZERO_TO_ONE:
            return StandIn.of_shares(y, counts, link)
        if support.bounds[0] == 0 and not support.discrete:
            return StandIn(np.log(np.where(y > 0, y, 1)), counts * (y > 0))
        if support.discrete and link.unit and link.bounds == ABOVE_ZERO:
            return StandIn.of_log_counts(y, counts)
        found = StandIn.of_numbers(y, counts, link, is_wild="nu" in self.auxiliary_names)
        return found._replace(precision=given["sigma"].value ** -2.0) if "sigma" in given else found

    def auxiliaries(self, y: np.ndarray) -> Mapping[str, Auxiliary]:
        return {}

    def objection(self, y: np.ndarray) -> tuple[str, str] | None:
        """A cause and a remedy, if these responses as a whole cannot be modelled."""
        if self.auxiliary_names and not self.support.discrete and np.ptp(y) == 0:
            return f"is always {y[0]:g}, so its spread cannot be estimated", "Check the column."
        return None

    @property
    def kernel(self) -> Expression:
        """How emitted source asks for this family."""
        return call("families.distribution.family", self.name)

    @abstractmethod
    def log_density(self, y: Array, /, *args: Any, **parameters: Any) -> Array: ...

    @abstractmethod
    def mean(self, /, *args: Any, **parameters: Any) -> Array: ...

    @abstractmethod
    def sample(self, key: Array, /, *args: Any, **parameters: Any) -> Array:
        """One draw for each row; every parameter arrives with a value for each."""

    def log_tails(self, y: Array, /, *args: Any, **parameters: Any) -> tuple[Array, Array]:
        """log P(Y ≤ y) and log P(Y > y), inside the support. `cens` and `trunc` need only this."""
        raise NotImplementedError

    def on_normal_scale(self, y: np.ndarray) -> np.ndarray | None:
        """The transformation of y that is normal(mu, sigma), if there is one."""
        return None

    def in_numpyro(self, /, *args: Any, **parameters: Any) -> Expression:
        """NumPyro's own distribution with this density, if it has one, for `plan=False`."""
        return None

    def factors(self, y: np.ndarray) -> list[Factor]:
        """Likelihoods with no parameter in common whose product is this one, if there are any."""
        return []

    def edges(self, /, **parameters: Linked) -> tuple[Array, Array]:
        """The ends of each row's support."""
        lower, upper = self.support.bounds
        return lower, parameters["trials"].value if "trials" in parameters else upper

    def tails(self, y: Array, /, **parameters: Linked) -> Tails:
        """`log_tails` at any y, be it infinite."""
        lower, upper = self.edges(**parameters)
        if self.support.discrete:
            y = jnp.floor(y)
        is_low, is_high = y < lower if self.support.discrete else y <= lower, y >= upper
        # Masking afterwards is not enough: an impossible value would poison the gradient.
        possible = jnp.where(is_low | is_high, self.support.inside, y)
        inside = Tails(*self.log_tails(possible, **parameters))
        return NOTHING.where(is_low, EVERYTHING.where(is_high, inside))

    def mean_within(self, start: Array, end: Array, /, **parameters: Linked) -> Array:
        """The mean given start < y ≤ end."""
        return Truncated(self, parameters, start, end).mean()

    def part_value(self, name: str, /, **parameters: Linked) -> Array:
        """What predictions report for a part or an auxiliary."""
        return parameters[name].value

    def written(self, parameters: list[str]) -> str:
        """The right side of the response's equation."""
        return f"{self}({', '.join(parameters)})"

    def __str__(self) -> str:
        return self.name


class ByMean(Family):
    """A family whose `mu` is its mean."""

    def mean(self, mu: Linked, **others: Linked) -> Array:
        return mu.value


class Counts(Family):
    """A family of counts, which a hurdle cuts off at zero."""

    support = COUNTS

    def log_zero(self, /, *args: Any, **parameters: Any) -> Array:
        """log P(y = 0)."""
        return self.log_density(jnp.zeros(()), **parameters)

    def sample_positive(self, key: Array, /, *args: Any, **parameters: Any) -> Array:
        """Draws given y > 0."""
        return Truncated(self, parameters, 0.0, INF).sample(key, parameters["mu"].eta.shape)


def read_family(node: Node) -> Family:
    """The family that `name` or `name(arguments)` asks for."""
    if isinstance(node, Name | Text):
        node = Call(node.name if isinstance(node, Name) else node.value, (), span=node.span)
    if not isinstance(node, Call) or node.name not in FAMILIES:
        name = node.name if isinstance(node, Call) else str(node)
        remedy = suggest(name, FAMILIES, "families")
        raise FormulaError(f"There is no family `{name}`.", node.span, remedy)
    return FAMILIES[node.name].read(node)
