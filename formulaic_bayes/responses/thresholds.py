"""An ordinal response's thresholds, which take the place of its intercept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.families.ordinal import Ordinal
from formulaic_bayes.graph.expressions import Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.thresholds import Thresholds
from formulaic_bayes.syntax.nodes import Node
from formulaic_bayes.syntax.terms import written
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.coefficients import add_slopes, coefficient_prior
from formulaic_bayes.terms.predictors import Terms


class ThresholdTerm(PredictorTerm):
    """A term of `mu`, and then of each threshold that has predictors of its own.

    The planner takes a predictor to decide the likelihood. So the predictor of `mu` is measured
    from the thresholds' weighted mean, and `arguments` puts it back on its own origin.
    """

    replaces_intercept = True

    def __init__(self, family: Ordinal, y: np.ndarray, prefix: str) -> None:
        self.family, self.prefix = family, prefix
        self.counts = (y[:, None] == family.scores).sum(axis=0) + 0.5

    def join_parts(
        self, mu: Part, main: Terms, own: Terms | None, outcome: Node
    ) -> list[tuple[Part, Terms]]:
        """`mu`, and a part for each threshold if they have their `own` terms, led by this term."""
        parts = [(mu, main)]
        if own:
            self._refuse_unidentified(main, own, outcome)
            names = (f"{self.prefix}threshold[{cut}]" for cut in self.family.cuts)
            parts += [(Part(x, f"{x}.", mu.link, mu.typical, ("coef",)), own) for x in names]
        if any(special.replaces_intercept for _, each in parts for _, special in each.special):
            cause = f"`{self.family}` has thresholds, and so no intercept to pool."
            raise FormulaError(cause, outcome.span, "Write `(1 | subject)`.")
        return [(part, replace(x, special=[(self, self), *x.special])) for part, x in parts]

    def _refuse_unidentified(self, main: Terms, own: Terms, outcome: Node) -> None:
        if self.family.increasing:
            raise FormulaError(
                f"The thresholds of `{self.family}` could cross if they had predictors of their "
                "own.",
                outcome.span,
                "Use `adjacent()` or `sequential()`, whose thresholds need no order.",
            )
        for term in (term for term in own.plain if term and set(term) in map(set, main.plain)):
            cause = f"`{written(term)}` moves every threshold, so it cannot move `mu` too."
            raise FormulaError(cause, term[0].span, "Remove it from the main formula.")

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        uses[0][0]._bind(builder, *(part for _, part in uses))

    def _bind(self, builder: Builder, mu: Part, *own: Part) -> None:
        family = self.family
        report = Report(f"{self.prefix}threshold", (Plate("threshold", family.cuts),))
        at_centre = _centred_slopes(builder, mu)
        self.own_at_centre = tuple(_centred_slopes(builder, part) for part in own)
        moved = (
            Operation("-", (at_centre, call("jnp.array", self.own_at_centre))) if own else at_centre
        )
        # An offset has already lowered the part's typical value by its mean.
        offset = builder.constant(f"{report.quantity}.offset", -mu.typical.location)
        pairs = self.counts[1:] + self.counts[:-1]
        weights = builder.constant(f"{report.quantity}.weights", pairs / pairs.sum())
        near, unit = family.thresholds_for(self.counts), family.link.unit or 1.0
        self.thresholds = builder.add(
            Thresholds,
            report.quantity,
            report,
            (coefficient_prior(unit),) * len(near),
            near,
            np.full(len(near), unit / 2),
            shift=Operation("+", (moved, offset)),
            weights=weights,
            increasing=family.increasing,
            report=report,
        )
        level = Operation("@", (weights, Operation("-", (self.thresholds, moved))))
        self.origin = Operation("+", (level, at_centre))
        minus = builder.rows(f"{self.prefix}minus one", lambda table: np.full(len(table), -1.0))
        mu.terms.append(Operation("*", (minus, level)))
        mu.written += [] if mu.written else ["0"]
        mu.typical = mu.typical._replace(location=-float(weights.value @ near))
        if any(mu.covariates):
            builder.notes.append(
                f"Default priors on {report.quantity} hold at typical values of the predictors."
            )

    def arguments(self, mu: Ref, *own: Ref) -> dict[str, Expression]:
        """`mu` and `threshold` for the likelihood, given each part's predictor."""
        threshold: Expression = self.thresholds
        if own:
            by_row = call("jnp.stack", own, axis=-1)
            threshold = Operation("+", (threshold, call("jnp.array", self.own_at_centre), by_row))
        return {"mu": Operation("+", (mu, self.origin)), "threshold": threshold}


def _centred_slopes(builder: Builder, part: Part) -> Expression:
    """Add the part's plain terms with centred columns, and return what centring took away."""
    if not any(part.covariates):
        return 0.0
    one_group = np.zeros(len(builder.table), dtype=int)
    columns, slopes = add_slopes(builder, part, one_group, Convention.ROBUST_PRIORS.in_force)
    return Operation("@", (builder.constant(f"{part.prefix}design.centre", columns.centre), slopes))
