"""One response: its observed values, its parameters and its likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import weighted
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, FormulaError, UsageError
from formulaic_bayes.families.base import Family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import LINKS, Link
from formulaic_bayes.families.stand_ins import stand_in
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.graph.families import FromFamily, InverseLink
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.nodes import Likelihood, Unit
from formulaic_bayes.graph.priors import Prior
from formulaic_bayes.responses.additions import read_additions, row_counts
from formulaic_bayes.responses.categories import CategoryBinder
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.rows import OwnRows
from formulaic_bayes.responses.statements import ResponseStatement
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Builder, Need, Part, standing_in
from formulaic_bayes.terms.predictors import Terms

_RESERVED = ("coef", "chain", "draw")
# Under `se()`, studies that happen to agree must not make the plausible range narrow: a few say
# little of their spread, and a study's error is a fraction of one subject's sd.
_WIDENING_FOR_STUDIES = 3.0


@dataclass(frozen=True)
class Response:
    """What results need to know of a response. `node` names its likelihood in the graph.

    `asked` names the data that say whose probability is wanted, if the response has categories.
    `reads` are the columns that a draw of it depends on, apart from any traits' predictors.
    `used` marks its own among the fitted rows, and `rows` finds those in any table. A learner and
    an item have neither, as they use every row.
    """

    unit: ClassVar[Unit] = Unit.ROW

    name: str
    node: str
    outcome: Outcome
    parameters: tuple[str, ...]
    asked: str | None = None
    reads: tuple[Name, ...] = ()
    rows: OwnRows | None = None
    used: np.ndarray | None = field(default=None, compare=False)

    def observes(self, table: Table) -> np.ndarray:
        """Which of a table's rows have a likelihood for this response."""
        return self.rows.counting(table) if self.rows else ~np.isnan(self.outcome(table))

    @property
    def subject(self) -> tuple[Name, ...]:
        """The columns that say whose history a row continues."""
        return ()

    def runs(self, table: Table) -> np.ndarray:
        """Each row's run, within which it depends on earlier rows; a row is one by default."""
        return np.arange(len(table))

    def cells(self, table: Table) -> np.ndarray:
        """The element of this response's predictors that each row reads."""
        return np.arange(len(table))

    def as_columns(self, drawn: np.ndarray, table: Table) -> dict[str, Any]:
        """Values simulated for the fitted rows. Those that are not its own stay as they were."""
        if self.used is None or self.used.all():
            return self.outcome.as_column(drawn, table)
        merged = {}
        for name, values in self.outcome.as_column(drawn, standing_in(table, self.used)).items():
            new = pd.Series(values, table.frame.index)
            cells = pd.Series(np.where(self.used, new, table.column_named(name)), new.index)
            is_coded = isinstance(new.dtype, pd.CategoricalDtype)
            merged[name] = (
                cells.where(cells.isin(new.cat.categories)).astype(new.dtype)
                if is_coded
                else cells.infer_objects()
            )
        return merged

    def log_jacobian(self, table: Table) -> np.ndarray:
        found, rows = np.zeros(len(table)), np.flatnonzero(self.observes(table))
        if len(rows):
            found[rows] = self.outcome.log_jacobian(table.take(rows))
        return found


class ResponseBinder:
    """Binds in two steps, because responses may share group effects between them."""

    def __init__(self, statement: ResponseStatement, table: Table, one_of_several: bool) -> None:
        assert isinstance(statement.family, Family)
        self.statement, self.family = statement, statement.family
        self.prefix = f"{statement.name}." if one_of_several else ""
        self.additions = read_additions(statement.additions, self.family, statement.outcome)
        self.categories = None
        if isinstance(self.family, Categories):
            self.categories = CategoryBinder(self.family, statement.outcome, self.prefix)
        self.supplied = {name: each for each in self.additions for name in each.replaces}
        for name in self.supplied.keys() & statement.terms.keys():
            node = self.supplied[name].node
            cause = f"`{node}` supplies `{name}`, which cannot have a statement too."
            raise FormulaError(cause, node.span, "Remove one of them.")
        self.terms = {
            name: Terms.read([(term, self._source(name, term)) for term in terms], table)
            for name, terms in statement.terms.items()
        }
        counts = partial(row_counts, self.additions)
        weights = counts if Convention.WEIGHTED_TRANSFORMS.in_force else None
        self.rows = OwnRows(statement.name, tuple(self._required(table)), weights)

    def _source(self, name: str, term: object) -> tuple[str, str]:
        from_main = name in self.family.parts and term in self.statement.main
        return self.statement.name, "" if from_main else name

    def _required(self, table: Table) -> list[tuple[Name, Need]]:
        found = [(name, Need.OUTCOME) for name in variable_columns(self.statement.outcome, table)]
        found += [column for each in self.additions for column in each.required(table)]
        return found + [column for each in self.terms.values() for column in each.required(table)]

    def learn_weights(self, table: Table, used: np.ndarray) -> np.ndarray:
        """How often each of the fitted rows counts for this response."""
        for addition in self.additions:
            addition.learn(table.take(np.flatnonzero(used)))
        return used * row_counts(self.additions, standing_in(table, used))

    def open_parts(self, builder: Builder) -> list[tuple[Part, Terms]]:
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
        if not self.categories and set(self.auxiliaries) != set(family.auxiliary_names):
            cause = f"The `auxiliaries` of `{family}` are not those in its `auxiliary_names`."
            raise UsageError(cause, remedy="Return an `fb.Auxiliary` under each of the names.")
        self.links = {
            **family.parts,
            **{name: LINKS[each.link] for name, each in self.auxiliaries.items()},
        }
        parts = [(self._part(name, y), x) for name, x in self.terms.items() if name in self.links]
        if self.categories:
            of_thresholds = None if "threshold" in family.parts else self.terms.get("threshold")
            return self.categories.open_parts(parts, of_thresholds, y)
        return parts

    def _representative(self, counts: np.ndarray) -> np.ndarray:
        """The responses that default priors are built on: shares of trials, and none impossible."""
        y = self.observed.value
        if trials := self.given.get("trials"):
            y, counts = y / np.maximum(trials.value, 1), counts * (trials.value > 0)
        else:
            counts = counts * self.family.support.holds(y)
        return (
            weighted.expanded(y, counts) if counts.any() else np.array([self.family.support.inside])
        )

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
            stand_in=partial(stand_in, family, name, *seen) if name in family.parts else None,
            spread_of="" if name in family.parts else self.prefix + list(family.parts)[-1],
        )

    def close(self, builder: Builder, predictors: Mapping[str, Ref]) -> Response:
        """Add the constant auxiliaries and the likelihood."""
        with builder.among_rows_of(self.statement.name):
            return self._close(builder, predictors)

    def _close(self, builder: Builder, predictors: Mapping[str, Ref]) -> Response:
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
            weights=tuple(x for each in self.additions for x in each.bind_weights(builder)),
            equation=f"{left} ~ {self.family.written(shown)}",
        )
        builder.notes += self.outcome.describe()
        asked = self.categories.asked.name if self.categories else None
        parameters = (*statement.parameters, *self.family.collectives)
        own = self._reads(builder.table), self.rows, builder.used[statement.name]
        return Response(statement.name, likelihood.name, self.outcome, parameters, asked, *own)

    def _reads(self, table: Table) -> tuple[Name, ...]:
        """Trials of successes plus failures name the response, but a draw keeps their sum."""
        in_terms = [name for each in self.terms.values() for name, _ in each.required(table)]
        added = (x for each in self.additions for x in each.required(table))
        own = self.outcome.columns(table)
        return (*in_terms, *(x for x, need in added if need != Need.OUTCOME and x.name not in own))

    def _modelled(self, builder: Builder, predictors: Mapping[str, Ref]) -> dict[str, Expression]:
        """The distribution's arguments that come from predictors."""
        if self.categories:
            return self.categories.arguments(builder, predictors)
        return {
            name: _linked(self.links[name], predictors[self.prefix + name]) for name in self.terms
        }


def _linked(link: Link, predictor: Expression) -> Expression:
    if link.name == "sqrt" and Convention.POSITIVE_ROOTS.in_force:
        return InverseLink("log", call("families.distribution.log_of_square", predictor))
    return InverseLink(link.name, predictor)


def mask_missing_rows(builder: Builder, response: Response, always: bool) -> None:
    """A row that lacks this response stands in for another, so it must add nothing."""
    if (rows := response.rows) is None or (builder.used[response.name].all() and not always):
        return
    at = next(at for at, node in enumerate(builder.nodes) if node.name == response.node)
    node = builder.nodes[at]
    assert isinstance(node, Likelihood)
    present = builder.rows(f"{node.name}.present", lambda x: 1.0 * rows.counting(x), Need.OUTCOME)
    builder.nodes[at] = node.weighted_by(present)


def _widened(prior: Prior, factor: float) -> Prior:
    arguments = (x * factor if name == "scale" else x for name, x in prior.by_name.items())
    return replace(prior, arguments=tuple(arguments))
