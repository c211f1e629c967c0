"""Persons' traits about their regressions; `items.population` has the distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formulaic_bayes.data.design import Design
from formulaic_bayes.data.levels import label
from formulaic_bayes.graph.expressions import Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.measurement import PERSONS, POPULATION, Residual, Trait
from formulaic_bayes.graph.nodes import Derived, Latent
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.syntax.terms import INTERCEPT, Term, written
from formulaic_bayes.terms.builder import Builder
from formulaic_bayes.terms.groups.covariance import Block, correlation_factor


class Spread(NamedTuple):
    """One trait. `sd` is None if it is to be estimated, and `unit` is then a plausible one.

    The sd is multiplied by a ratio for each later level of the `groups`.
    """

    name: str
    sd: float | None
    unit: float
    is_skewed: bool
    mean: Ref | None
    origin: Ref | None
    rough: np.ndarray
    groups: Sequence[Term]


def add_traits(builder: Builder, spreads: Sequence[Spread]) -> list[Ref]:
    rows = builder.rows(PERSONS, lambda table: np.zeros(len(table), dtype=np.int32))
    sds, deltas = zip(*(_add_shape(builder, each) for each in spreads), strict=True)
    names = Plate("trait", tuple(each.name for each in spreads))
    is_skewed = any(each.is_skewed for each in spreads)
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

    def add_block(name: str, distribution: Expression, terms: Plate) -> Ref:
        report = Report(name, (persons, terms), per_unit=True)
        return builder.add(Latent, name, distribution, rows, report=report)

    residuals = add_block("traits.residual", population, names)
    if is_skewed:
        standard = add_block(
            "traits.skewing", call("items.population.standard", rows), Plate("term", ("u",))
        )
        half = builder.add(Derived, "traits.half", call("items.population.half_normal", standard))
    traits = []
    for at, (each, sd, delta) in enumerate(zip(spreads, sds, deltas, strict=True)):
        terms: list[Expression] = [each.mean] if each.mean else []
        terms += [call("items.population.skewed", population, half, at)] if delta else []
        report = Report(f"{each.name}.score", (persons,), per_unit=True)
        shown = [f"{each.name}.mean" if each.mean else 0, _shown_sd(each)]
        shown += [delta] if delta else []
        law = "skew_normal" if delta else "normal"
        trait = builder.add(
            Trait,
            report.quantity,
            (*terms, Residual(residuals, at)),
            0.0,
            each.unit,
            each.name,
            each.mean,
            each.origin,
            sd,
            delta,
            each.unit * each.rough,
            report=report,
            equation=f"{each.name} ~ {law}({', '.join(map(str, shown))})"
            + ", correlated with the other traits" * (factor is not None),
        )
        traits.append(trait)
    return traits


def _add_shape(builder: Builder, spread: Spread) -> tuple[Expression, Ref | None]:
    name, sd, delta = spread.name, None, None
    if spread.sd is None:
        prior = default("student_t", 3, 0, 2 * spread.unit)
        sd = builder.parameter(Report(f"{name}.sd"), prior, spread.unit, bounds=(0, INF))
    if spread.is_skewed:
        delta = builder.parameter(
            Report(f"{name}.delta"), default("uniform", -1, 1), 0, bounds=(-1, 1)
        )
    reference = sd or builder.constant(f"{name}.sd", spread.sd)
    return _by_group(builder, spread, reference) if spread.groups else reference, delta


def _by_group(builder: Builder, spread: Spread, reference: Expression) -> Ref:
    """log sd is linear in the groups, with the reference's log sd in an intercept's place."""
    design, name = Design.learn([INTERCEPT, *spread.groups], builder.table), f"{spread.name}.sd"
    matrix = builder.rows(f"{name}.design", lambda table: design(table)[:, 1:])
    names = tuple((f"{name}.{a}", f"{name}.{b}") for a, b in design.names(("coef",))[1:])
    report = Report(f"{name}.coef", (Plate("term", tuple(x for _, x in names)),), own_names=names)
    log_ratios = builder.parameter(report, default("normal", 0, 1), 0, 0.1)
    ratio = call("jnp.exp", Operation("@", (matrix, log_ratios)))
    return builder.add(Derived, f"{name}.by_row", Operation("*", (reference, ratio)))


def _shown_sd(spread: Spread) -> str:
    reference = f"{spread.sd:g}" if spread.sd else f"{spread.name}.sd"
    groups = " + ".join(map(written, spread.groups))
    return f"{reference} * exp({groups})" if groups else reference
