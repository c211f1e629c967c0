"""A response with a family: its observed values, its parameters and its likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import weighted
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, FormulaError, UsageError
from formulaic_bayes.families.base import FAMILIES, Family, read_family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import LINKS, Link
from formulaic_bayes.families.ordinal import Ordinal
from formulaic_bayes.graph.expressions import Data, Expression, Ref, call
from formulaic_bayes.graph.families import FromFamily, InverseLink
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.priors import Prior
from formulaic_bayes.responses.additions import read_additions, row_counts
from formulaic_bayes.responses.binder import Binder, Scope
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.statements import FamilyReader, ResponseStatement, classify
from formulaic_bayes.responses.thresholds import ThresholdTerm
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Builder, Need, OwnRows, Part, standing_in
from formulaic_bayes.terms.predictors import Terms

_RESERVED = ("coef", "chain", "draw")
# Under `se()`, studies that happen to agree must not make the plausible range narrow: a few say
# little of their spread, and a study's error is a fraction of one subject's sd.
_WIDENING_FOR_STUDIES = 3.0


def read_responses(scope: Scope) -> list[Binder]:
    """Every `~` statement that is still unread. Several responses prefix their labels."""
    reader = FamilyReader(read_family, ResponseBinder)
    scope.families = dict.fromkeys(FAMILIES, reader) | scope.families
    statements = classify(scope.take("~"), scope.table, scope.families)
    limits.enforce(len(statements), limits.RESPONSES, "responses", "Fit them in smaller sets.")
    return [x.reader.binder(x, scope, f"{x.name}." * (len(statements) > 1)) for x in statements]


class ResponseBinder(Binder):
    rows: OwnRows

    def __init__(self, statement: ResponseStatement, scope: Scope, prefix: str) -> None:
        assert isinstance(statement.family, Family)
        self.statement, self.family, self.prefix = statement, statement.family, prefix
        # A new person who lacks this response still has a likelihood and a score.
        self.is_optional = bool(scope.unknowns)
        self.additions = read_additions(statement.additions, self.family, statement.outcome)
        for addition in self.additions if Convention.STRICT_INPUT.in_force else ():
            addition.check_coding(statement.outcome, scope.table)
        self.thresholds: ThresholdTerm | None = None
        self.asked: str | None = None
        self.supplied = {name: each for each in self.additions for name in each.replaces}
        for name in self.supplied.keys() & statement.terms.keys():
            node = self.supplied[name].node
            cause = f"`{node}` supplies `{name}`, which cannot have a statement too."
            raise FormulaError(cause, node.span, "Remove one of them.")
        self.terms = scope.read_parts(statement)
        counts = partial(row_counts, self.additions)
        weights = counts if Convention.WEIGHTED_TRANSFORMS.in_force else None
        self.rows = OwnRows(statement.name, tuple(self._required(scope.table)), weights)

    def _required(self, table: Table) -> list[tuple[Name, Need]]:
        found = [(name, Need.OUTCOME) for name in variable_columns(self.statement.outcome, table)]
        found += [column for each in self.additions for column in each.required(table)]
        return found + [column for each in self.terms.values() for column in each.required(table)]

    def open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        table, used = builder.table, self.rows.used
        for addition in self.additions:
            addition.learn(table.take(np.flatnonzero(used)))
        self.rows.counts = used * row_counts(self.additions, standing_in(table, used))
        with builder.among_rows_of(self.statement.name):
            return self._open(builder)

    def _open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        """Read the outcome, and start a predictor for each modelled parameter."""
        family, node = self.family, self.statement.outcome
        table = builder.table
        self.outcome = Outcome.learn(node, family, table, self.additions)
        self.observed = builder.rows(f"{self.statement.name}.observed", self.outcome, Need.OUTCOME)
        self.given = {k: v for each in self.additions for k, v in each.bind(builder).items()}
        y, self.counts = self._representative(table.transform_counts), table.transform_counts
        if not self.supplied and (objection := family.objection(y)):
            raise DataError(f"`{node}` {objection[0]}.", node.span, objection[1])
        self.widening = math.prod(each.hidden_spread(table) for each in self.additions)
        self.auxiliaries = family.auxiliaries(y)
        is_declared = set(self.auxiliaries) == set(family.auxiliary_names)
        if not is_declared and not isinstance(family, Categories):
            cause = f"The `auxiliaries` of `{family}` are not those in its `auxiliary_names`."
            raise UsageError(cause, remedy="Return an `fb.Auxiliary` under each of the names.")
        self.links = {
            **family.parts,
            **{name: LINKS[each.link] for name, each in self.auxiliaries.items()},
        }
        parts = [(self._part(name, y), x) for name, x in self.terms.items() if name in self.links]
        if isinstance(family, Ordinal):
            self.thresholds = ThresholdTerm(family, y, self.prefix)
            parts = self.thresholds.join_parts(*parts[0], self.terms.get("threshold"), node)
        self.parts = [part for part, _ in parts]
        return parts

    def _representative(self, counts: np.ndarray) -> np.ndarray:
        """The responses that default priors are built on: shares of trials, and none impossible."""
        y, support = self.observed.value, self.family.support
        if trials := self.given.get("trials"):
            y, counts = y / np.maximum(trials.value, 1), counts * (trials.value > 0)
        else:
            counts = counts * support.holds(y)
        return weighted.expanded(y, counts) if counts.any() else np.array([support.inside])

    def _part(self, name: str, y: np.ndarray) -> Part:
        family, link, unitless = self.family, self.links[name], self.links[name].unit is not None
        if name not in family.parts:
            typical = link.typical(np.array([self.auxiliaries[name].near]))
        elif "sigma" in self.given and not unitless:
            error = np.sqrt(weighted.mean(self.given["sigma"].value ** 2, self.counts))
            spread = _WIDENING_FOR_STUDIES * max(error, np.std(y))
            if not Convention.ROBUST_PRIORS.in_force:
                spread = np.hypot(error, np.std(y))
            typical = link.typical(y.mean() + np.array([-spread, spread]))
        else:
            typical = family.typical(name, y)
            unitless = unitless or math.isclose(family.typical(name, 2 * y).unit, typical.unit)
        if link.unit is None:
            typical = typical._replace(unit=typical.unit * self.widening)
        is_only_part = [name] == list(family.parts) and not family.collectives
        prefix = self.prefix + ("" if is_only_part else f"{name}.")
        reserved = (*_RESERVED, *family.auxiliary_names) if is_only_part else ("coef",)
        seen = self.observed.value, self.counts, self.given
        return Part(
            self.prefix + name,
            prefix,
            link,
            typical,
            reserved,
            response=self.statement.name,
            unitless=unitless,
            stand_in=partial(family.stand_in, name, *seen) if name in family.parts else None,
            spread_of="" if name in family.parts else self.prefix + list(family.parts)[-1],
        )

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> list[Response]:
        """A row that lacks this response stands in for another, so it must add nothing."""
        name, rows, masks = self.statement.name, self.rows, []
        if self.is_optional or not rows.used.all():
            present = f"{name}.present"
            masks = [builder.rows(present, lambda table: 1.0 * rows.counting(table), Need.OUTCOME)]
        with builder.among_rows_of(name):
            return [self._close(builder, predictors, masks)]

    def _close(
        self, builder: Builder, predictors: Mapping[str, Ref], masks: list[Data]
    ) -> Response:
        """Add the constant auxiliaries and the likelihood."""
        statement = self.statement
        arguments = self._modelled(builder, predictors) | self.given
        for name, auxiliary in self.auxiliaries.items():
            if name not in arguments:
                prior = _widened(auxiliary.prior, self.widening)
                arguments[name] = builder.parameter(
                    Report(self.prefix + name), prior, auxiliary.near, bounds=auxiliary.bounds
                )
        distribution: Expression = FromFamily(self.family, tuple(arguments.items()))
        for addition in self.additions:
            distribution = addition.wrap(builder, distribution)
        shown = [
            str(self.supplied[name].node) if name in self.supplied else self.prefix + name
            for name in statement.parameters
        ]
        added = " + ".join(str(each.node) for each in self.additions if not each.replaces)
        left = f"{statement.outcome} | {added}" if added else str(statement.outcome)
        likelihood = builder.add(
            Likelihood,
            statement.name,
            distribution,
            self.observed,
            Unit.ROW,
            weights=(*(x for each in self.additions for x in each.bind_weights(builder)), *masks),
            equation=f"{left} ~ {self.family.written(shown)}",
        )
        builder.notes += self.outcome.describe()
        parameters = (*statement.parameters, *self.family.collectives)
        own = self.outcome, self.rows, parameters, self._reads(builder.table), self.asked
        return Response(statement.name, likelihood.name, *own)

    def _reads(self, table: Table) -> tuple[Name, ...]:
        """Trials of successes plus failures name the response, but a draw keeps their sum."""
        in_terms = [name for each in self.terms.values() for name, _ in each.required(table)]
        added = (x for each in self.additions for x in each.required(table))
        own = self.outcome.columns(table)
        return (*in_terms, *(x for x, need in added if need != Need.OUTCOME and x.name not in own))

    def _modelled(self, builder: Builder, predictors: Mapping[str, Ref]) -> dict[str, Expression]:
        """The distribution's arguments that come from predictors."""
        family, prefix = self.family, self.prefix
        if not isinstance(family, Categories):
            return {x: _linked(self.links[x], predictors[prefix + x]) for x in self.terms}
        own = tuple(predictors[part.name] for part in self.parts)
        scores = builder.constant(f"{prefix}scores", family.scores)
        asked = builder.constant(f"{prefix}asked", family.scores[0])
        self.asked, given = asked.name, {"scores": scores, "asked": asked}
        if self.thresholds:
            return {**self.thresholds.arguments(*own), **given}
        return {"mu": call("jnp.stack", own, axis=-1), **given}


def _linked(link: Link, predictor: Expression) -> Expression:
    if link.name == "sqrt" and Convention.POSITIVE_ROOTS.in_force:
        return InverseLink("log", call("families.distribution.log_of_square", predictor))
    return InverseLink(link.name, predictor)


def _widened(prior: Prior, factor: float) -> Prior:
    arguments = (x * factor if name == "scale" else x for name, x in prior.by_name.items())
    return replace(prior, arguments=tuple(arguments))
