"""One trait: its items, its regression, and what fixes its scale and sign."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import variable_columns
from formulaic_bayes.errors import DataError, DataWarning, FormulaError, listing, warn
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.links import LINKS, Typical
from formulaic_bayes.families.stand_ins import StandIn
from formulaic_bayes.graph.expressions import Operation, Ref
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.items import dif
from formulaic_bayes.items.answers import Column, ObservedItem, read_columns
from formulaic_bayes.items.rough_scores import RoughScores, refuse_opposed_items
from formulaic_bayes.items.signs import is_symmetric
from formulaic_bayes.items.statement import Section
from formulaic_bayes.items.types.base import TraitScale, location_names, priors_on, slope_names
from formulaic_bayes.priors.statements import read_prior
from formulaic_bayes.responses.binder import Scope
from formulaic_bayes.syntax.arguments import Arguments, number
from formulaic_bayes.syntax.nodes import Call, Name, Node, PriorStatement
from formulaic_bayes.syntax.terms import INTERCEPT, Group, Term, expand
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Need, Part
from formulaic_bayes.terms.coefficients import add_slopes
from formulaic_bayes.terms.predictors import Terms

DISTRIBUTIONS = ("normal", "gaussian", "skew_normal")
_RESERVED = ("coef", "sd", "delta", "score", "step", "mean")
_LOGIT_UNIT = 1.3
# A slope of 1 suits an item whose sd is within this factor of the trait's.
_REACH = 7.0


class TraitBinder:
    """`regression` holds the right sides of the trait's `~` statements, in written order.

    `banks` has each section's columns, once the answers are read.
    `uses` are the terms in which it is a predictor. `sd` is None if it is to be estimated, and is
    multiplied by a ratio for each later level of the `sd_terms`.
    """

    def __init__(
        self, name: Name, sections: list[Section], regression: Sequence[Node], scope: Scope
    ) -> None:
        self.name, self.sections, self.notes = name.name, sections, list[str]()
        self.node, self.uses, table = name, list[PredictorTerm](), scope.table
        self.priors = scope.program.of_kind(PriorStatement)
        if sum(len(each.listed) for each in sections) < 2:
            cause = f"`{name}` has one item, which cannot tell a trait from noise."
            raise FormulaError(cause, name.span, "List more, or use the column itself.")
        terms: list[Term] = [INTERCEPT]
        for right in regression:
            terms = expand(right, table.columns_in, terms)
        laws = [term for term in terms if any(map(_is_distribution, term))]
        self._read_distribution(laws)
        self.written = [term for term in terms if term and term not in laws]
        self._free_groups_means()
        self.terms = scope.read_terms(self.name, [(term, "") for term in self.written])
        for _, special in (each for each in self.terms.special if each[1].replaces_intercept):
            cause = f"`{getattr(special, 'node', '')}` would give `{name}` an intercept."
            raise FormulaError(cause, regression[0].span, "Use a group term such as `(1 | g)`.")

    def _read_distribution(self, laws: list[Term]) -> None:
        self.is_skewed, self.sd = False, None
        for node, *others in laws:
            is_alone, name = not others and len(laws) == 1, self.name
            if not (is_alone and isinstance(node, Call) and node.name in DISTRIBUTIONS):
                remedy = f"Write `{name} ~ normal() + ...` or `{name} ~ skew_normal() + ...`."
                raise FormulaError("A trait is normal or skew-normal.", laws[-1][-1].span, remedy)
            arguments = Arguments(node, keywords=["sd"])
            self.is_skewed = node.name == "skew_normal"
            if "sd" in arguments:
                self.sd = number(arguments["sd"])
                if not 0 < self.sd < np.inf:
                    raise FormulaError("`sd` must be positive.", arguments["sd"].span, "Try 1.")

    def _free_groups_means(self) -> None:
        """Unless the groups' means may differ, a difference in the trait would pass for DIF."""
        used = [each for term in self.written if len(term) == 1 for each in term[0].walk()]
        self.groups = {dif.grouped_by(x.dif): dif.as_factor(x.dif) for x in self.sections if x.dif}
        self.sd_terms = [
            (x,) for x in self.groups.values() if Convention.DIF_FREES_VARIANCES.in_force
        ]
        for by, factor in self.groups.items():
            if all(dif.differs_by(each, by) for each in self.sections):
                cause = f"Every item of `{self.name}` differs by `{by}`, so none links the groups."
                raise FormulaError(cause, by.span, "List one or more anchors without `dif=`.")
            if by not in used:
                self.written.append((factor,))
                self.notes.append(f"The mean of {self.name} may differ by {by}, as its items do.")

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        groups = [(x, Need.ALWAYS) for by in self.groups for x in variable_columns(by, table)]
        of_uses = [x for use in self.uses for x in use.required(table)]
        return self.terms.required(table) + groups + of_uses

    def open(self, builder: Builder) -> tuple[Part, Terms] | None:
        """Read the answers, settle the scale, and start any regression's predictor."""
        self.banks = [read_columns(each, builder.table) for each in self.sections]
        self.items = list(dict.fromkeys(x.item for each in self.banks for x in each))
        if Convention.STRICT_INPUT.in_force:
            self._refuse_incomparable_groups(builder.table)
        slopes, is_signed = self._fixed_slopes()
        rough = RoughScores.of(self.items, slopes)
        refuse_opposed_items(self.name, self.items, rough)
        if len(rough.linked) > 1:
            sets = listing((f"{each[0].name} and its like" for each in rough.linked), 4)
            warn(
                f"No person links these sets of the items of `{self.name}`: {sets}. They share a "
                "scale only if their persons come from one population.",
                DataWarning,
            )
        self.sd = self.sd or (None if slopes else 1.0)
        unit, prefix = self._unit(slopes), f"{self.name}."
        part = Part(f"{prefix}mean", prefix, LINKS["identity"], Typical(0, unit), _RESERVED)
        scores, counts = unit * rough.score / (rough.score.std() or 1), builder.table.counts
        part.stand_in = lambda: StandIn(scores, counts * (scores != 0))
        origin = self._add_coefficients(builder, part) if self.terms.plain else None
        markers = rough.strongest if is_signed else []
        self.scale = TraitScale(self.name, unit, origin, rough, markers, self.priors)
        builder.notes += self.notes
        if is_signed:
            builder.notes.append(f"{self.name} has the sign that makes its slopes sum above zero.")
        return (part, Terms([], self.terms.special)) if self.written else None

    def _refuse_incomparable_groups(self, table: Table) -> None:
        for by in self.groups:
            anchors = [x.y for x in self.items if not dif.differs_by(x.section, by)]
            dif.refuse_unanchored(self.name, by, [x.y for x in self.items], anchors, table)
            if not any(isinstance(x, Group) and (by,) == x.grouping for (x, *_) in self.written):
                dif.refuse_tied_means(self.name, by, self.terms.plain, table)

    def _fixed_slopes(self) -> tuple[dict[ObservedItem, float], bool]:
        """Those that a type or a prior fixes, and whether only a convention can tell the sign."""
        free = [columns for columns in self.banks if columns[0].item.section.free_slope]
        slopes = {item: 1.0 for item in self.items if not item.section.free_slope}
        is_mirrored = True
        for column in (x for each in free for x in each) if self.priors else ():
            for prior in map(read_prior, priors_on(slope_names([column]), self.priors)):
                is_mirrored &= is_symmetric(prior)
                if prior.name == "fixed" and prior.arguments[0]:
                    slopes[column.item] = prior.arguments[0]
        told = (_locations_tell_sign(each, self.priors) for each in free)
        return slopes, is_mirrored and not slopes and not any(told)

    def _unit(self, slopes: Mapping[ObservedItem, float]) -> float:
        """The sd that the fixed slopes imply, in which categories count before amounts."""
        logits = [_LOGIT_UNIT / abs(slope) for item, slope in slopes.items() if item.levels]
        sds = {x: float(np.nanstd(x.y)) / abs(slope) for x, slope in slopes.items() if not x.levels}
        unit = self.sd or float(np.median(logits) if logits else 0.7 * min(sds.values()))
        if not 1 / limits.MAGNITUDE < unit < limits.MAGNITUDE:
            cause = f"The sd of `{self.name}` would be about {unit:.2g}, which is too extreme."
            raise FormulaError(cause, self.sections[0].node.span, "Fix a slope or `sd` nearer 1.")
        for item, sd in sds.items():
            if not unit / _REACH < sd < unit * _REACH:
                raise DataError(
                    f"`{item.listed.node}` runs from {np.nanmin(item.y):g} to {np.nanmax(item.y):g}"
                    f", but with a fixed slope it must be on the scale of `{self.name}`, whose sd "
                    f"is about {unit:.2g}.",
                    item.listed.node.span,
                    f"Free its slope, or write `scale({item.listed.node})`.",
                )
        return unit

    def _add_coefficients(self, builder: Builder, part: Part) -> Ref:
        """The regression has no intercept, so returns its value at the predictors' means."""
        part.covariates, table = self.terms.plain, builder.table
        _, slopes = add_slopes(builder, part, np.zeros(len(table), dtype=int))
        means = Design.learn([INTERCEPT, *self.terms.plain], table)(table)[:, 1:].mean(axis=0)
        value = Operation("@", (builder.constant(f"{self.name}.means", means), slopes))
        origin = builder.add(Derived, f"{self.name}.origin", value)
        part.add(origin, part.written[-1])
        return origin


def _locations_tell_sign(columns: list[Column], priors: Sequence[PriorStatement]) -> bool:
    """Priors on a graded item's thresholds make them increase, and so its slope positive."""
    kind, names = columns[0].item.section.kind, location_names(columns)
    stated = list(map(read_prior, priors_on(names, priors)))
    if kind.increasing and len(names) > len(columns):
        return bool(stated)
    return kind.is_ordered and not all(map(is_symmetric, stated))


def _is_distribution(node: Node) -> bool:
    return isinstance(node, Call) and node.name in (*DISTRIBUTIONS, *FAMILIES)
