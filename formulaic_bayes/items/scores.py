"""Persons' traits about their regressions; `items.population` has the distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from formulaic_bayes.data.design import Design
from formulaic_bayes.data.levels import label
from formulaic_bayes.graph.expressions import Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.measurement import PERSONS, POPULATION, Residual, Trait
from formulaic_bayes.graph.nodes import BlockPrior, Derived, Latent
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.syntax.terms import INTERCEPT, written
from formulaic_bayes.terms.builder import Builder
from formulaic_bayes.terms.coefficients import coefficient_report
from formulaic_bayes.terms.groups.covariance import Block, correlation_factor


def add_traits(
    builder: Builder, traits: Sequence[TraitBinder], predictors: Mapping[str, Ref]
) -> list[Ref]:
    rows = builder.rows(PERSONS, lambda table: np.zeros(len(table), dtype=np.int32))
    sds, deltas = zip(*(_add_shape(builder, each) for each in traits), strict=True)
    names = Plate("trait", tuple(each.name for each in traits))
    is_skewed = any(each.is_skewed for each in traits)
    block = Block(
        builder, "traits.normal" if is_skewed else "traits", names, np.ones(0), True, (), False
    )
    factor, _ = correlation_factor(block, eta=1)
    population = builder.add(
        Derived, POPULATION, call("items.population.Population", sds, deltas, factor, rows)
    )
    if is_skewed and factor:
        report = Report("traits.cor", (names, names), triangle=1)
        block.derived(report, call("items.population.correlation", population))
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
        delta = builder.parameter(
            Report(f"{name}.delta"), default("uniform", -1, 1), 0, bounds=(-1, 1)
        )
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
