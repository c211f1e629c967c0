"""A response whose choices follow a learning rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import arithmetic
from formulaic_bayes.data.arithmetic import columns_of
from formulaic_bayes.data.missing_codes import check_amounts
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.sequences import Sequencing
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, raw_values
from formulaic_bayes.errors import DataError, FormulaError, counted, suggest
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.graph.expressions import Data, Expression, Ref
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.recurrences import Choices, Recurrence
from formulaic_bayes.responses.binder import Binder, Scope
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.statements import FamilyReader, ResponseStatement
from formulaic_bayes.rules import codings
from formulaic_bayes.rules.declarations import OPTION, PROBABILITY
from formulaic_bayes.rules.family import RuleFamily, built_in_family, scale_between
from formulaic_bayes.rules.library import BUILT_IN
from formulaic_bayes.rules.magnitudes import is_temperature, magnitudes
from formulaic_bayes.rules.translation import Translation, levels_of
from formulaic_bayes.rules.trials import Cells, Trials, refuse_unused_order
from formulaic_bayes.syntax.arguments import column, items
from formulaic_bayes.syntax.nodes import Name, Node, Rule, operands
from formulaic_bayes.syntax.terms import INTERCEPT
from formulaic_bayes.terms.builder import Builder, Need, OwnRows, Part
from formulaic_bayes.terms.groups.term import GroupTerm
from formulaic_bayes.terms.offset import Offset
from formulaic_bayes.terms.pooling.term import Pool, natural, natural_parameter, scale_of
from formulaic_bayes.terms.predictors import Terms, add_predictors

# In a survey these may be codes for no answer, but a task wins and loses such amounts.
_SMALL_PAYOFFS = range(-8, 9)


def read_rules(scope: Scope) -> list[Binder]:
    """Offer each rule as a family. A formula's own take the place of built-in namesakes."""
    own: dict[str, FamilyReader] = {}
    for rule in scope.program.of_kind(Rule):
        name = rule.signature.name
        if name in (*own, *FAMILIES, *arithmetic.FUNCTIONS, "pool", "gr", "mm"):
            cause = f"`{name}` already has a meaning."
            raise FormulaError(cause, rule.signature.name_span, "Give the rule another name.")
        Translation(rule)  # A rule that nothing calls must still be right.
        own[name] = FamilyReader(partial(RuleFamily, rule), RuleBinder)
    scope.families |= dict.fromkeys(BUILT_IN, FamilyReader(built_in_family, RuleBinder)) | own
    return []


@dataclass(frozen=True, kw_only=True)
class RuleResponse(Response):
    """What results need to know of a rule, whose outcome is NaN for a missed trial.

    `traced` names the columns of the table of states, and `outcomes` gives the data that hold each
    argument that is read after the choice.
    """

    unit = Unit.RUN

    family: RuleFamily
    trials: Trials
    traced: tuple[str, ...]
    outcomes: Mapping[str, Data]

    def observes(self, table: Table) -> np.ndarray:
        return ~np.isnan(self.outcome(table))

    def cells(self, table: Table) -> np.ndarray:
        return self.trials.cells.index(table)

    def payoffs(self, table: Table) -> list[Name]:
        """The columns that a choice decides. Text, such as a condition, is part of the task."""
        read = (x for name in self.outcomes for x in columns_of(self.family.arguments[name], table))
        return list(dict.fromkeys(x for x in read if arithmetic.is_numeric(table.column(x))))


class RuleBinder(Binder):
    rows: OwnRows

    def __init__(self, statement: ResponseStatement, scope: Scope, prefix: str) -> None:
        family = statement.family
        assert isinstance(family, RuleFamily)
        self.statement, self.family, self.prefix, self.ties = statement, family, prefix, scope.ties
        if statement.additions or not isinstance(statement.outcome, Name):
            span = (statement.additions or [statement.outcome])[0].span
            remedy = f"Write `choice ~ {family}(...)`."
            raise FormulaError("A rule's response is a plain column of choices.", span, remedy)
        nodes = (node for terms in statement.terms.values() for term in terms for node in term)
        for node in (each for each in nodes if each in scope.unknowns):
            raise FormulaError(
                f"`{node}` has a value for each row, so it cannot predict a rule's parameter.",
                node.span,
                "Fit the items to a table with a row for each subject, and merge `fit.scores()` "
                "into the trials as a column.",
            )
        self.terms = scope.read_parts(statement)
        self.specials = [each for terms in self.terms.values() for _, each in terms.special]
        settings = family.settings
        self.sequencing = Sequencing(
            self._subject(), _columns(settings.get("reset")), settings.column("trial")
        )
        names = (name for each in self.terms.values() for name, _ in each.required(scope.table))
        required = tuple((name, Need.ALWAYS) for name in dict.fromkeys(names))
        self.rows = OwnRows(statement.name, required, sequencing=self.sequencing)

    def _subject(self) -> tuple[Name, ...]:
        if "subject" in self.family.settings:
            return _columns(self.family.settings["subject"])
        units = {each.units for each in self.specials if isinstance(each, Pool)}
        if len(units) > 1 or (not units and not all(isinstance(x, Offset) for x in self.specials)):
            cause = "Nothing says whose trials form one sequence."
            raise FormulaError(cause, self.family.node.span, "Add `subject=column` to this call.")
        return units.pop() if units else ()

    def open(self, builder: Builder) -> list[tuple[Part, Terms]]:
        """Predictors are by cell, unless a tie has them bound with another statement's."""
        name, sizes = self.statement.name, self._read_trials(builder)
        sizes = magnitudes(self.family.rule, self.family.declared, sizes)
        self.parts = {each: self._part(each, size, builder) for each, size in sizes.items()}
        self.values: dict[str, Ref] = {}
        cells, modelled = self.trials.cells, []
        for each, part in self.parts.items():
            if self.statement.terms[each] == [INTERCEPT]:
                self.values[part.name] = natural_parameter(builder, part, Report(part.name), True)
            else:
                modelled.append((part, self.terms[each]))
        if cells.by_row:
            return modelled
        by_cell = replace(builder, table=cells(builder.table), encoders=[], own={})
        self.values |= add_predictors(by_cell, modelled)
        builder.encoders += [
            replace(x, need=Need.ALWAYS, responses=(name,), cells=cells) for x in by_cell.encoders
        ]
        return []

    def _read_trials(self, builder: Builder) -> dict[str, float]:
        """Check the choices and arguments, and return the size of each numeric argument."""
        family, table, name = self.family, builder.table, self.statement.name
        options = codings.options_of(family, self.statement.outcome, table)
        scored = self._scored_trials(options, table)
        for node in family.arguments.values():
            check_amounts(node, scored, _SMALL_PAYOFFS)
        if family.built_in:
            recoded = codings.recodings(family, [scored])
            family.arguments |= recoded
            builder.notes += [f"{family}: {x} is taken as {node}." for x, node in recoded.items()]
            codings.refuse_miscoded_outcomes(family, ~np.isnan(options(scored)), scored)
        readers = {each: self._reader(each, options, table) for each in family.arguments}
        # This first reading is the one that `scale` and `center` learn from.
        sizes = {
            x: _size(read(scored)) for x, read in readers.items() if not isinstance(read, Codes)
        }
        codings.check_option_codes(family, options, readers, table)
        is_tied = any(len(self.ties[each.tie]) > 1 for each in self.specials)
        cells = Cells(self._predictor_columns(table), is_tied)
        self.trials = Trials(self.sequencing, cells, options, readers, family.translation.shown)
        self.outcome = Outcome(self.statement.outcome, family, options)
        with builder.among_rows_of(name):
            by_row = ("step", "run")
            self.data = builder.arrays(f"{self.prefix}trials", self.trials, by_row, Need.ALWAYS)
            self.observed = builder.rows(f"{name}.observed", self.outcome)
        refuse_unused_order(self.sequencing, table)
        builder.notes += _describe(self.trials, self.data, name)
        return sizes

    def close(
        self, builder: Builder, predictors: Mapping[str, Ref], earlier: Sequence[Response]
    ) -> list[Response]:
        family, trials, name, table = self.family, self.trials, self.statement.name, builder.table
        options, outcome, data = trials.options, self.outcome, dict(self.data)
        given = {each: data.pop(f"given.{each}") for each in trials.arguments}
        learner = builder.add(
            Recurrence,
            f"{self.prefix}{family}.learner",
            family.translation.function,
            tuple(data.items()),
            tuple(self._parameters(builder, {**predictors, **self.values})),
            tuple(given.items()),
            self._constants(builder, options, trials.arguments),
            equation=str(family.rule).replace("\n", "\n  "),
        )
        traced = {
            each: tuple(f"{each}[{level}]" for level in options.levels) if by_option else (each,)
            for each, by_option in (family.translation.traced | {PROBABILITY: True}).items()
        }
        likelihood = builder.add(
            Likelihood,
            name,
            Choices(learner, tuple(traced.items())),
            self.observed,
            Unit.RUN,
            unit_of_row=data["run"],
            equation=f"{self.statement.outcome} ~ {family.node}",
        )
        columns = tuple(each for listed in traced.values() for each in listed)
        given_by = (x for node in family.arguments.values() for x in columns_of(node, table))
        response = RuleResponse(
            name,
            likelihood.name,
            outcome,
            self.rows,
            (*family.parts, *columns),
            tuple(each for each in (*self.rows.columns(), *given_by) if each != outcome.node),
            family=family,
            trials=trials,
            traced=columns,
            outcomes={each: given[each] for each in family.translation.outcomes},
        )
        return [response]

    def _scored_trials(self, options: Codes, table: Table) -> Table:
        """Whatever was logged on a missed trial says nothing. A design with no choices is whole."""
        scored = ~np.isnan(options(table))
        for name in self.family.translation.shown:
            scored &= raw_values(self.family.arguments[name], table).notna().to_numpy()
        is_narrowed = Convention.STRICT_INPUT.in_force and scored.any()
        return table.take(np.flatnonzero(scored)) if is_narrowed else table

    def _predictor_columns(self, table: Table) -> tuple[Name, ...]:
        # A membership may be empty, so its columns are read without being required.
        groupings = [
            x for each in self.specials if isinstance(each, GroupTerm) for x in each.node.grouping
        ]
        nodes = table.spelled_out(node for each in groupings for node in each.walk())
        named = [node for node in nodes if isinstance(node, Name) and node.name in table]
        return tuple(dict.fromkeys([*self.rows.columns(), *named]))

    def _reader(self, name: str, options: Codes, table: Table) -> Callable[[Table], np.ndarray]:
        """Categories where the rule indexes by the argument or quotes a level, and else numbers."""
        family, node = self.family, self.family.arguments[name]
        quoted = [axis for axis, _ in family.translation.labels.values()]
        if name in (*family.declared.cues, *quoted):
            if not (levels := categories(node, table).labels):
                raise DataError(f"`{node}` has no values.", node.span, "Fill it in.")
            return Codes(node, levels)
        is_text = isinstance(node, Name) and not arithmetic.is_numeric(table.column(node))
        if is_text and set(categories(node, table).labels) <= set(options.levels):
            return Codes(node, options.levels)
        return partial(arithmetic.Arithmetic(node), gaps=True)

    def _constants(
        self, builder: Builder, options: Codes, readers: Mapping[str, object]
    ) -> tuple[tuple[str, Expression], ...]:
        axes = {OPTION: options} | {k: v for k, v in readers.items() if isinstance(v, Codes)}
        values = {levels_of(axis): codes.numbers[:, None] for axis, codes in axes.items()}
        for name, (axis, text) in self.family.translation.labels.items():
            levels = axes[axis].levels
            if text.value not in levels:
                remedy = suggest(text.value, levels, "levels")
                raise DataError(f"`{axis}` has no level `{text.value}`.", text.span, remedy)
            values[name] = axes[axis].numbers[levels.index(text.value)]
        return tuple((name, builder.constant(name, value)) for name, value in values.items())

    def _parameters(
        self, builder: Builder, values: Mapping[str, Ref]
    ) -> Iterator[tuple[str, Expression]]:
        """Each parameter's value in every cell, or its one value if it has no terms."""
        for name, part in self.parts.items():
            value = values[part.name]
            yield name, natural(scale_of(builder, part), value) if part.terms else value

    def _part(self, name: str, magnitude: float, builder: Builder) -> Part:
        lower, upper = self.family.declared.bounds[name]
        is_beta = any(isinstance(x, Pool) and x.is_beta for _, x in self.terms[name].special)
        widen = "Widen its `param` in the rule, whose text `fb.rule_text` gives if it is built in."
        caps = {end: widen for end in (lower, upper) if abs(end) not in (0, 1, math.inf)}
        if is_beta and (lower, upper) == (0, math.inf) and is_temperature(self.family.rule, name):
            upper, caps = magnitude, {magnitude: "Leave out `dist=beta`, which needs that cap."}
            why = "" if upper == 1 else ", the size of a typical outcome"
            builder.notes.append(f"`dist=beta` caps {self.prefix}{name} at {upper:.3g}{why}.")
        link, stretch, typical = scale_between(lower, upper, magnitude)
        name, owner = self.prefix + name, self.statement.name
        fields = name, f"{name}.", link, typical, ("coef",)
        return Part(*fields, stretch=stretch, response=owner, caps=caps)


def _columns(node: Node | None) -> tuple[Name, ...]:
    """`block`, `day:block` or `[day, block]`."""
    return tuple(column(x) for item in items(node) for x in operands(item, ":")) if node else ()


def _size(values: np.ndarray) -> float:
    """The root mean square of the values that are not zero, which is 1 for 0/1 and ±1 outcomes."""
    present = values[np.abs(values) > 0]
    return float(np.sqrt(np.mean(present**2))) if len(present) else 1.0


def _describe(trials: Trials, data: Mapping[str, Data], name: str) -> list[str]:
    lengths = np.bincount(data["run"].value)
    scored, learned = (int(data[each].value.sum()) for each in ("scored", "learned"))
    extent = " to ".join(f"{each:,}" for each in sorted({lengths.min(), lengths.max()}))
    split = " and ".join(map(str, (*trials.sequencing.subject, *trials.sequencing.reset)))
    facts = [
        f"{counted(len(lengths), 'run')} of {extent} trials" + (f", by {split}" if split else ""),
        f"in order of {trials.sequencing.trial or 'rows'}",
    ]
    if missed := int(lengths.sum()) - scored:
        facts.append(f"{missed:,} missed, which add no likelihood and no update")
    if scored > learned:
        facts.append(f"{scored - learned:,} without an outcome, which add no update")
    return [f"{'; '.join(facts)}.", f"{name}: the options are {trials.options}."]
