"""A response whose choices follow a learning rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data import arithmetic
from formulaic_bayes.data.missing_codes import check_amounts
from formulaic_bayes.data.options import Codes, read_options
from formulaic_bayes.data.sequences import Sequencing
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, raw_values
from formulaic_bayes.errors import DataError, FormulaError, counted, suggest
from formulaic_bayes.families.links import Typical
from formulaic_bayes.graph.expressions import Data, Expression, call
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.graph.nodes import Likelihood, Unit
from formulaic_bayes.graph.recurrences import Choices, Recurrence
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.statements import ResponseStatement
from formulaic_bayes.rules import codings
from formulaic_bayes.rules.declarations import OPTION, PROBABILITY
from formulaic_bayes.rules.family import RuleFamily, scale_between
from formulaic_bayes.rules.magnitudes import is_temperature, magnitudes
from formulaic_bayes.rules.translation import levels_of
from formulaic_bayes.rules.trial_checks import check_option_codes, refuse_unused_order
from formulaic_bayes.rules.trials import Cells, Trials
from formulaic_bayes.syntax.arguments import column, items
from formulaic_bayes.syntax.nodes import Name, Node, operands
from formulaic_bayes.syntax.terms import INTERCEPT
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.groups.term import GroupTerm
from formulaic_bayes.terms.pooling.term import Pool, natural_parameter, scale_of
from formulaic_bayes.terms.predictors import Terms, add_predictors

# In a survey these may be codes for no answer, but a task wins and loses such amounts.
_SMALL_PAYOFFS = range(-8, 9)


@dataclass(frozen=True)
class Choice(Outcome):
    """Each row's option as the rule numbers it, and NaN for a missed trial."""

    def __call__(self, table: Table) -> np.ndarray:
        return self.values(table)


@dataclass(frozen=True, kw_only=True)
class RuleResponse(Response):
    """What results need to know of a rule.

    `traced` names the columns of the table of states, and `outcomes` gives the data that hold each
    argument that is read after the choice.
    """

    unit = Unit.RUN

    family: RuleFamily
    trials: Trials
    traced: tuple[str, ...]
    outcomes: Mapping[str, Data]

    @property
    def subject(self) -> tuple[Name, ...]:
        return self.trials.sequencing.subject

    def runs(self, table: Table) -> np.ndarray:
        return self.trials.sequencing(table).run

    def cells(self, table: Table) -> np.ndarray:
        return self.trials.cells.index(table)


Learning = RuleResponse


class RuleBinder:
    def __init__(self, statement: ResponseStatement, family: RuleFamily, table: Table) -> None:
        self.statement, self.family = statement, family
        if statement.additions or not isinstance(statement.outcome, Name):
            span = (statement.additions or [statement.outcome])[0].span
            remedy = f"Write `choice ~ {family}(...)`."
            raise FormulaError("A rule's response is a plain column of choices.", span, remedy)
        self.terms = {
            name: Terms.read([(x, "" if x in statement.main else name) for x in terms], table)
            for name, terms in statement.terms.items()
        }
        settings = family.settings
        self.sequencing = Sequencing(
            self._subject(), _columns(settings.get("reset")), settings.column("trial")
        )
        self.required = list(
            dict.fromkeys(name for x in self.terms.values() for name, _ in x.required(table))
        )

    def _subject(self) -> tuple[Name, ...]:
        if "subject" in self.family.settings:
            return _columns(self.family.settings["subject"])
        specials = [special for terms in self.terms.values() for _, special in terms.special]
        units = {special.units for special in specials if isinstance(special, Pool)}
        if len(units) > 1 or (specials and not units):
            cause = "Nothing says whose trials form one sequence."
            raise FormulaError(cause, self.family.node.span, "Add `subject=column` to this call.")
        return units.pop() if units else ()

    def bind(self, builder: Builder) -> RuleResponse:
        family, table, name = self.family, builder.table, self.statement.name
        options = read_options(self.statement.outcome, family.settings.get("options"), table)
        if family.translation.binary and len(options.levels) != 2:
            cause = f"`bernoulli` is for two options, but `{name}` has {len(options.levels)}."
            raise DataError(cause, family.translation.binary.span, "Use `softmax`.")
        if family.built_in == "go_nogo":
            options = codings.with_go_as_one(family, options)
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
        check_option_codes(family, options, readers, table)
        cells = Cells(self._predictor_columns(table))
        trials = Trials(self.sequencing, cells, options, readers, family.translation.shown)
        data = dict(builder.arrays("trials", trials, ("step", "run"), Need.ALWAYS))
        refuse_unused_order(self.sequencing, table)
        given = {each: data.pop(f"given.{each}") for each in readers}
        builder.notes += _describe(trials, data, name)
        learner = builder.add(
            Recurrence,
            f"{family}.learner",
            family.translation.function,
            tuple(data.items()),
            self._parameters(builder, cells, sizes),
            tuple(given.items()),
            self._constants(builder, options, readers),
            equation=str(family.rule).replace("\n", "\n  "),
        )
        traced = {
            each: tuple(f"{each}[{level}]" for level in options.levels) if by_option else (each,)
            for each, by_option in (family.translation.traced | {PROBABILITY: True}).items()
        }
        outcome = Choice(self.statement.outcome, family, options)
        likelihood = builder.add(
            Likelihood,
            name,
            Choices(learner, tuple(traced.items())),
            builder.rows(f"{name}.observed", outcome),
            Unit.RUN,
            unit_of_row=data["run"],
            equation=f"{self.statement.outcome} ~ {family.node}",
        )
        columns = tuple(each for listed in traced.values() for each in listed)
        outcomes = {each: given[each] for each in family.translation.outcomes}
        return RuleResponse(
            name,
            likelihood.name,
            outcome,
            (*family.parts, *columns),
            family=family,
            trials=trials,
            traced=columns,
            outcomes=outcomes,
        )

    def _scored_trials(self, options: Codes, table: Table) -> Table:
        """Whatever was logged on a missed trial says nothing. A design with no choices is whole."""
        scored = ~np.isnan(options(table))
        for name in self.family.translation.shown:
            scored &= raw_values(self.family.arguments[name], table).notna().to_numpy()
        is_narrowed = Convention.STRICT_INPUT.in_force and scored.any()
        return table.take(np.flatnonzero(scored)) if is_narrowed else table

    def _predictor_columns(self, table: Table) -> tuple[Name, ...]:
        specials = [special for terms in self.terms.values() for _, special in terms.special]
        # A membership may be empty, so its columns are read without being required.
        groupings = [
            x for each in specials if isinstance(each, GroupTerm) for x in each.node.grouping
        ]
        nodes = table.spelled_out(node for each in groupings for node in each.walk())
        named = [node for node in nodes if isinstance(node, Name) and node.name in table]
        return tuple(dict.fromkeys([*self.required, *named]))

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
        return partial(arithmetic.Expression(node), gaps=True)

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
        self, builder: Builder, cells: Cells, sizes: Mapping[str, float]
    ) -> tuple[tuple[str, Expression], ...]:
        """Each parameter's value in every cell, or its one value if it has no terms."""
        family, found = self.family, {}
        parts = {
            name: self._part(name, magnitude, builder)
            for name, magnitude in magnitudes(family.rule, family.declared, sizes).items()
        }
        for name, part in parts.items():
            if self.statement.terms[name] == [INTERCEPT]:
                found[name] = natural_parameter(builder, part, Report(name), alone=True)
        modelled = [(part, self.terms[name]) for name, part in parts.items() if name not in found]
        by_cell = replace(builder, table=cells(builder.table), encoders=[])
        values: dict[str, Expression] = dict(found)
        for (part, _), predictor in zip(modelled, add_predictors(by_cell, modelled), strict=True):
            values[part.name] = call(
                "terms.pooling.populations.natural", scale_of(builder, part), predictor
            )
        builder.encoders += [
            replace(each, recipe=partial(_in_cells, each.recipe, cells), need=Need.ALWAYS)
            for each in by_cell.encoders
        ]
        return tuple((name, values[name]) for name in parts)

    def _part(self, name: str, magnitude: float, builder: Builder) -> Part:
        lower, upper = self.family.declared.bounds[name]
        is_beta = any(isinstance(x, Pool) and x.is_beta for _, x in self.terms[name].special)
        widen = "Widen its `param` in the rule, whose text `fb.rule_text` gives if it is built in."
        caps = {end: widen for end in (lower, upper) if abs(end) not in (0, 1, math.inf)}
        if is_beta and (lower, upper) == (0, math.inf) and is_temperature(self.family.rule, name):
            upper, caps = magnitude, {magnitude: "Leave out `dist=beta`, which needs that cap."}
            why = "" if upper == 1 else ", the size of a typical outcome"
            builder.notes.append(f"`dist=beta` caps {name} at {upper:.3g}{why}.")
        link, stretch = scale_between(lower, upper)
        typical = {
            "logit": Typical(0.0, 1.0),
            "log": Typical(math.log(magnitude), 1.0),
            "identity": Typical(0.0, magnitude),
        }
        return Part(
            name, f"{name}.", link, typical[link.name], ("coef",), stretch=stretch, caps=caps
        )


def _in_cells[Result](recipe: Callable[[Table], Result], cells: Cells, table: Table) -> Result:
    return recipe(cells(table))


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
