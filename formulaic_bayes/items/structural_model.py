"""The structural model: traits about their regressions, and as predictors of responses.

`items.population` has their distribution.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from formulaic_bayes.data.design import Design
from formulaic_bayes.data.levels import label
from formulaic_bayes.graph.expressions import Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.latent import BlockPrior, Latent
from formulaic_bayes.graph.measurement import PERSONS, POPULATION, Residual, Trait
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.syntax.terms import INTERCEPT, Term, written
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.coefficients import coefficient_prior, coefficient_report
from formulaic_bayes.terms.column_scales import ColumnScales
from formulaic_bayes.terms.groups.covariance import Block, correlation_factor


def add_traits(
    builder: Builder, traits: Sequence[TraitBinder], predictors: Mapping[str, Ref]
) -> list[Ref]:
    rows = builder.rows(PERSONS, lambda table: np.zeros(len(table), dtype=np.int32))
    sds, deltas = zip(*(_add_shape(builder, each) for each in traits), strict=True)
    names = Plate("trait", tuple(each.name for each in traits))
    is_skewed = any(each.is_skewed for each in traits)
    prefix = "traits.normal" if is_skewed else "traits"
    block = Block(builder, prefix, names, np.ones(0), True, (), False)
    factor, _ = correlation_factor(block, eta=1)
    population = builder.add(
        Derived, POPULATION, call("items.population.Population", sds, deltas, factor, rows)
    )
    if is_skewed and factor:
        report = Report("traits.cor", (names, names), triangle=1)
        builder.derived(report, call("items.population.correlation", population))
    index = builder.table.frame.index
    persons = Plate("person", tuple(map(label, index if index.is_unique else range(len(index)))))

    def add_block(name: str, prior: BlockPrior, terms: Plate) -> Ref:
        report = Report(name, (persons, terms), per_unit=True)
        return builder.add(Latent, name, prior, rows, report=report)

    residuals = add_block("traits.residual", BlockPrior(population), names)
    if is_skewed:
        # What reaches the predictors is half-normal.
        prior = BlockPrior(call("items.population.standard", rows), is_normal=False)
        standard = add_block("traits.skewing", prior, Plate("term", ("u",)))
        half = builder.add(Derived, "traits.half", call("items.population.half_normal", standard))
    scores = []
    for at, (each, sd, delta) in enumerate(zip(traits, sds, deltas, strict=True)):
        mean, scale = predictors.get(f"{each.name}.mean"), each.scale
        terms: list[Expression] = [mean] if mean else []
        terms += [call("items.population.skewed", population, half, at)] if delta else []
        report = Report(f"{each.name}.score", (persons,), per_unit=True)
        shown = [f"{each.name}.mean" if mean else 0, _shown_sd(each)]
        shown += [delta] if delta else []
        law = "skew_normal" if delta else "normal"
        trait = builder.add(
            Trait,
            report.quantity,
            (*terms, Residual(residuals, at)),
            0.0,
            scale.unit,
            each.name,
            mean,
            scale.origin,
            sd,
            delta,
            scale.unit * scale.rough.score,
            report=report,
            equation=f"{each.name} ~ {law}({', '.join(map(str, shown))})"
            + ", correlated with the other traits" * (factor is not None),
        )
        scores.append(trait)
    return scores


def _add_shape(builder: Builder, trait: TraitBinder) -> tuple[Expression, Ref | None]:
    name, sd, delta = trait.name, None, None
    if trait.sd is None:
        prior = default("student_t", 3, 0, 2 * trait.scale.unit)
        sd = builder.parameter(Report(f"{name}.sd"), prior, trait.scale.unit, bounds=(0, INF))
    if trait.is_skewed:
        prior = default("uniform", -1, 1)
        delta = builder.parameter(Report(f"{name}.delta"), prior, 0, bounds=(-1, 1))
    reference = sd or builder.constant(f"{name}.sd", trait.sd)
    return _by_group(builder, trait, reference) if trait.sd_terms else reference, delta


def _by_group(builder: Builder, trait: TraitBinder, reference: Expression) -> Ref:
    """log sd is linear in the groups, with the reference's log sd in an intercept's place."""
    design, name = Design.learn([INTERCEPT, *trait.sd_terms], builder.table), f"{trait.name}.sd"
    matrix = builder.rows(f"{name}.design", lambda table: design(table)[:, 1:])
    report = coefficient_report(f"{name}.", design.names(("coef",))[1:])
    log_ratios = builder.parameter(report, default("normal", 0, 1), 0, 0.1)
    ratio = call("jnp.exp", Operation("@", (matrix, log_ratios)))
    return builder.add(Derived, f"{name}.by_row", Operation("*", (reference, ratio)))


def _shown_sd(trait: TraitBinder) -> str:
    reference = f"{trait.sd:g}" if trait.sd else f"{trait.name}.sd"
    groups = " + ".join(map(written, trait.sd_terms))
    return f"{reference} * exp({groups})" if groups else reference


class TraitTerm(PredictorTerm):
    """All of a part's `terms` that hold one trait: a design in which it is a column of ones."""

    precedes_coefficients = True

    def __init__(self, trait: TraitBinder, terms: list[Term]) -> None:
        self.trait, self.terms = trait, terms
        trait.uses.append(self)
        self.variables = [node for term in terms for node in term if node != trait.node]

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        ((use, part),) = uses
        trait, scale = use.trait.node, use.trait.scale
        name, ones = f"{part.prefix}{trait.name}", {trait.name: 1.0}
        design = Design.learn(use.terms, builder.table.with_columns(ones))
        matrix = builder.rows(f"{name}.design", lambda table: design(table.with_columns(ones)))
        steps = ColumnScales.of(matrix.value, False, builder.table.counts).steps(part.link)
        spread = part.typical.unit / (steps * scale.unit)
        report = coefficient_report(part.prefix, design.names(part.reserved))
        priors = list(map(coefficient_prior, spread))
        slopes = builder.parameter(report, priors, 0, 0.1 * spread, name=f"{name}.on")
        score: Expression = Ref(f"{trait.name}.score")
        if scale.origin:
            # Otherwise the intercept's prior would hold the trait's own regression near zero.
            score = Operation("-", (score, scale.origin))
            builder.notes.append(f"As a predictor, {trait} is measured from its average.")
        term = Operation("*", (Operation("@", (matrix, slopes)), score))
        part.add(term, " + ".join(map(written, use.terms)))
