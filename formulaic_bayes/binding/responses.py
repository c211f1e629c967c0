"""One response: its observed values, its parameters and its likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.binding.outcome import Outcome
from formulaic_bayes.binding.predictors import Terms
from formulaic_bayes.binding.statements import ResponseStatement
from formulaic_bayes.components.additions import read_additions
from formulaic_bayes.components.builder import Builder, Need, Part
from formulaic_bayes.components.families.base import Family
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, FormulaError
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.nodes import Likelihood
from formulaic_bayes.syntax.nodes import Name

_RESERVED = ("coef", "chain", "draw")


@dataclass(frozen=True)
class Response:
    """What results need to know of a response. `node` names its likelihood in the graph."""

    name: str
    node: str
    outcome: Outcome
    parameters: tuple[str, ...]


class ResponseBinder:
    """Binds in two steps, because responses may share group effects between them."""

    def __init__(self, statement: ResponseStatement, table: Table, one_of_several: bool) -> None:
        assert isinstance(statement.family, Family)
        self.statement, self.family = statement, statement.family
        self.prefix = f"{statement.name}." if one_of_several else ""
        self.additions = read_additions(statement.additions, self.family)
        self.supplied = {name: each for each in self.additions for name in each.replaces}
        for name in self.supplied.keys() & statement.terms.keys():
            node = self.supplied[name].node
            cause = f"`{node}` supplies `{name}`, which cannot have a statement too."
            raise FormulaError(cause, node.span, "Remove one of them.")
        self.terms = {
            name: Terms.read([(term, self._source(name, term)) for term in terms], table)
            for name, terms in statement.terms.items()
        }

    def _source(self, name: str, term: object) -> tuple[str, str]:
        from_main = name in self.family.parts and term in self.statement.main
        return self.statement.name, "" if from_main else name

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        found = [(name, Need.OUTCOME) for name in variable_columns(self.statement.outcome, table)]
        found += [column for each in self.additions for column in each.required(table)]
        return found + [column for each in self.terms.values() for column in each.required(table)]

    def open_parts(self, builder: Builder) -> list[tuple[Part, Terms]]:
        """Read the outcome, and start a predictor for each modelled parameter."""
        family, node = self.family, self.statement.outcome
        self.outcome = Outcome.learn(node, family, builder.table)
        self.observed = builder.rows(f"{self.statement.name}.observed", self.outcome, Need.OUTCOME)
        y = self.observed.value
        if not self.supplied and (objection := family.objection(y)):
            raise DataError(f"`{node}` {objection[0]}.", node.span, objection[1])
        self.auxiliaries = family.auxiliaries(y)
        self.links = {
            **family.parts,
            **{name: each.link for name, each in self.auxiliaries.items()},
        }
        self.given = {k: v for each in self.additions for k, v in each.bind(builder).items()}
        parts = []
        for name, terms in self.terms.items():
            if name in family.parts:
                typical = family.typical(name, y)
                if "sigma" in self.given and self.links[name].unit is None:
                    # Studies that happen to agree do not make the plausible range narrow.
                    error = np.sqrt(np.mean(self.given["sigma"].value ** 2) + np.var(y))
                    typical = self.links[name].typical(y.mean() + np.array([-error, error]))
            else:
                typical = self.links[name].typical(np.array([self.auxiliaries[name].near]))
            is_only_part = [name] == list(family.parts)
            prefix = self.prefix + ("" if is_only_part else f"{name}.")
            reserved = (*_RESERVED, *family.auxiliary_names) if is_only_part else ("coef",)
            part = Part(self.prefix + name, prefix, self.links[name], typical, reserved)
            parts.append((part, terms))
        return parts

    def close(self, builder: Builder, predictors: Mapping[str, Ref]) -> Response:
        """Add the constant auxiliaries and the likelihood."""
        arguments: dict[str, Expression] = {
            name: call("responses.Linked", self.links[name].name, predictors[self.prefix + name])
            for name in self.terms
        }
        arguments |= self.given
        for name, auxiliary in self.auxiliaries.items():
            if name not in arguments:
                report = Report(self.prefix + name)
                arguments[name] = builder.parameter(
                    report, auxiliary.prior, auxiliary.near, bounds=auxiliary.bounds
                )
        statement = self.statement
        shown = [
            str(self.supplied[name].node) if name in self.supplied else self.prefix + name
            for name in statement.parameters
        ]
        likelihood = builder.add(
            Likelihood,
            statement.name,
            call("responses.Response", self.family.kernel, **arguments),
            self.observed,
            equation=f"{statement.outcome} ~ {self.family}({', '.join(shown)})",
        )
        builder.notes += self.outcome.describe()
        return Response(statement.name, likelihood.name, self.outcome, statement.parameters)
