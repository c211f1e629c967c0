"""`mo(x)`: an effect that only rises, or only falls, over ordered levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import is_numeric
from formulaic_bayes.data.levels import NUMBER, in_order, is_ordered
from formulaic_bayes.data.missing_codes import refuse_missing_codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, categories, raw_values
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.graph.expressions import Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.priors import Joint, Prior, default
from formulaic_bayes.lazy import jax, jnp
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.coefficients import coefficient_prior, coefficient_report

_MOST_LEVELS = 100


class Monotonic(PredictorTerm):
    """Level j of 0, …, D adds b D (ζ₁ + … + ζⱼ), as in Bürkner and Charpentier (2020).

    So the coefficient b is the average step, and the simplex ζ is each step's share of the whole.
    """

    in_interaction = "Add it as a term of its own, or write `C(x)` for a factor that may interact."

    def __init__(self, node: Call, table: Table) -> None:
        dialects.refuse_arguments(node)
        self.node, self.x = node, Arguments(node, ["x"])["x"]
        self.variables = [self.x]

    def factors(self) -> list[Name]:
        return [self.x] if isinstance(self.x, Name) else []

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        term = uses[0][0]
        levels = term._levels(builder.table)
        index = builder.rows(f"{term.node}.level", Factor(term.x, levels))
        if np.ptp(index.value) == 0:
            cause = f"`{term.x}` has one level in the rows used, so it has no effect."
            raise DataError(cause, term.x.span, "Remove it from the formula.")
        builder.notes.append(f"{term.node}: the levels in order are {listing(levels)}.")
        sd = float(np.sqrt(weighted.variance(index.value, builder.table.transform_counts)))
        for _, part in uses:
            name, spread = f"{part.prefix}{term.node}", part.typical.unit / sd
            step = builder.parameter(
                coefficient_report(part.prefix, [(str(term.node), str(term.node))]),
                coefficient_prior(spread),
                near=0,
                spread=spread / np.sqrt(len(index.value)),
                name=name,
            )
            climbed: Expression = index
            if len(levels) > 2:
                climbed = call("terms.monotonic.climbed", _simplex(builder, name, levels), index)
            part.add(Operation("*", (step, climbed)), str(term.node))

    def _levels(self, table: Table) -> tuple[str, ...]:
        """An ordered categorical's levels, or every whole number in the column's range."""
        values, span = raw_values(self.x, table), self.x.span
        too_many = ("levels of a monotonic term", f"For a curve, write `s({self.x})`.", span)
        declare = "Declare the order with `pd.Categorical(values, categories, ordered=True)`"
        refuse_missing_codes(self.x, table, "ordered", f"write `mo(C({self.x}))`")
        if is_numeric(values):
            x, cause = values.to_numpy(float), f"`{self.node}` needs whole numbers"
            table.refuse(np.isinf(x) | (x != np.round(x)), x, cause, span, f"{declare}.")
            limits.enforce(int(np.ptp(x)) + 1, _MOST_LEVELS, *too_many)
            return tuple(map(str, range(int(x.min()), int(x.max()) + 1)))
        levels = categories(self.x, table, keep_unused=True).labels
        limits.enforce(len(levels), _MOST_LEVELS, *too_many)
        if is_ordered(values):
            return levels
        if not all(map(NUMBER.fullmatch, levels)):
            cause = f"The levels of `{self.x}` have no order."
            raise DataError(cause, span, f"{declare}, or number them.")
        return tuple(in_order(levels))


def _simplex(builder: Builder, name: str, levels: tuple[str, ...]) -> Ref:
    """The unknowns are each step's share of what the earlier steps leave."""
    steps = Plate("step", tuple(map("|".join, pairwise(levels))))
    report = Report(f"{name}.simplex", (steps,))
    joint = Joint(default("dirichlet", 1), partial(_dirichlet, len(steps)))
    breaks = builder.parameter(
        Report(report.quantity, (Plate("step", steps.levels[:-1]),)),
        joint.spell_out(joint.prior),
        near=1 / np.arange(len(steps), 1, -1),
        name=f"{name}.breaks",
        reported=False,
        bounds=(0, 1),
        joint=joint,
    )

    def invert(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        shares = given[simplex.name]
        if not ((shares >= 0).all() and np.isclose(shares.sum(), 1)):
            remedy = f"Give {len(steps)} shares that sum to 1."
            raise UsageError(f"`{report.quantity}` cannot take these values.", remedy=remedy)
        left = np.cumsum(shares[::-1])[::-1]
        return {breaks.name: (shares / np.where(left > 0, left, 1))[:-1]}

    simplex = builder.derived(report, call("terms.monotonic.shares", breaks), invert=invert)
    return simplex


def _dirichlet(size: int, prior: Prior) -> tuple[Prior, ...]:
    """Under dirichlet(α), the breaks are independent, and the jth is beta(αⱼ, αⱼ₊₁ + … + α_D)."""
    if prior.name != "dirichlet" or len(prior.arguments) not in (1, size):
        raise ValueError(
            f"It takes `~ dirichlet(...)`, with one number or one for each of {size} steps."
        )
    alphas = np.broadcast_to(prior.arguments, size)
    return tuple(default("beta", alphas[at], alphas[at + 1 :].sum()) for at in range(size - 1))


def shares(breaks: jax.Array) -> jax.Array:
    """The simplex in which each element takes its break's share of what is left."""
    left = jnp.concatenate([jnp.ones(1), jnp.cumprod(1 - breaks)])
    return left * jnp.append(breaks, 1)


def climbed(simplex: jax.Array, levels: jax.Array) -> jax.Array:
    """Each row's height above the first level, in average steps."""
    return len(simplex) * jnp.concatenate([jnp.zeros(1), jnp.cumsum(simplex)])[levels]
