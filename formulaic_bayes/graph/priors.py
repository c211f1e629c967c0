"""The distributions that a prior may name."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

INF = math.inf


@dataclass(frozen=True)
class Form:
    """A distribution's arguments in order, those that must be positive, its support and kernel.

    The kernel of a `scaled` one takes the parameter's `scales`, in place of the arguments.
    """

    arguments: tuple[str, ...]
    positive: tuple[str, ...]
    kernel: str | None
    support: tuple[float, float] = (-INF, INF)
    defaults: Mapping[str, float] = field(default_factory=dict)
    scaled: bool = False


_LOCATED = ("location", "scale")
_SHAPED = ("shape", "rate")
ELEMENTWISE = {
    "flat": Form((), (), None),
    "normal": Form(_LOCATED, ("scale",), "dist.Normal"),
    "student_t": Form(("df", *_LOCATED), ("df", "scale"), "dist.StudentT"),
    "cauchy": Form(_LOCATED, ("scale",), "dist.Cauchy"),
    "logistic": Form(_LOCATED, ("scale",), "dist.Logistic"),
    "lognormal": Form(("meanlog", "sdlog"), ("sdlog",), "dist.LogNormal", (0, INF)),
    "exponential": Form(("rate",), ("rate",), "dist.Exponential", (0, INF)),
    "gamma": Form(_SHAPED, _SHAPED, "dist.Gamma", (0, INF)),
    "inv_gamma": Form(("shape", "scale"), ("shape", "scale"), "dist.InverseGamma", (0, INF)),
    "beta": Form(("a", "b"), ("a", "b"), "dist.Beta", (0, 1)),
    "uniform": Form(("lower", "upper"), (), "dist.Uniform"),
}
JOINT = {
    "lkj": Form(("eta",), ("eta",), None),
    "inv_wishart": Form(("df",), ("df",), None),
    "dirichlet": Form(("alpha",), ("alpha",), None),
}
# The order and defaults are brms's. A `par_ratio` of 0 stands for none.
_HORSESHOE = {
    "df": 1.0, "scale_global": 1.0, "df_global": 1.0, "scale_slab": 2.0, "df_slab": 4.0,
    "par_ratio": 0.0,
}  # fmt: skip
SHRINKING = {
    "horseshoe": Form(
        tuple(_HORSESHOE),
        tuple(_HORSESHOE),
        "priors.shrinkage.normal",
        defaults=_HORSESHOE,
        scaled=True,
    ),
}
_INTERNAL = {
    "fixed": Form(("value",), (), None),
    "partial_correlation": Form(
        ("shape",), ("shape",), "priors.elementwise.symmetric_beta", (-1, 1)
    ),
}
FORMS = ELEMENTWISE | JOINT | SHRINKING | _INTERNAL


@dataclass(frozen=True)
class Prior:
    """A `side` of 1 or −1 cuts the prior to that side of zero."""

    name: str
    arguments: tuple[float, ...] = ()
    default: bool = True
    side: int = 0

    @property
    def by_name(self) -> dict[str, float]:
        """A Dirichlet's one argument may have further values, which this leaves out."""
        named = dict(zip(FORMS[self.name].arguments, self.arguments, strict=False))
        if self.name == "horseshoe":
            if "par_ratio" not in named:  # Files of release 0.3.0 hold it in the second place.
                named["par_ratio"] = named["scale_global"]
            del named["scale_global" if named["par_ratio"] else "par_ratio"]
        return named

    @property
    def is_scaled(self) -> bool:
        return FORMS[self.name].scaled

    def cut_to(self, lower: float, upper: float) -> tuple[float, float]:
        """The part of a range on which this prior has mass."""
        own = self.arguments if self.name == "uniform" else FORMS[self.name].support
        if self.side:
            lower, upper = (max(lower, 0), upper) if self.side > 0 else (lower, min(upper, 0))
        return max(lower, own[0]), min(upper, own[1])

    def __str__(self) -> str:
        shown = ", ".join(
            f"{value:.3g}" if self.default else f"{value:g}" for value in self.arguments
        )
        if FORMS[self.name].defaults:
            shown = ", ".join(f"{name}={value:g}" for name, value in self.by_name.items())
        if self.name == "fixed":
            return f"= {shown}"
        return f"~ {self.name}({shown})" if shown else f"~ {self.name}"


def default(name: str, *arguments: float) -> Prior:
    return Prior(name, tuple(map(float, arguments)))


@dataclass(frozen=True)
class Joint:
    """A prior on a whole matrix or simplex, met by independent priors on its building blocks.

    `spell_out` gives those, or raises ValueError to say why this prior cannot be used.
    """

    prior: Prior
    spell_out: Callable[[Prior], tuple[Prior, ...]]
