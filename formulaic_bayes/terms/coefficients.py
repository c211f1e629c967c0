"""Population-level terms: a design matrix, its coefficients, and their default priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data import weighted
from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor
from formulaic_bayes.errors import DataError, Error, listing
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.predictors import Fixed
from formulaic_bayes.graph.priors import Prior, default
from formulaic_bayes.syntax.terms import INTERCEPT, Term, written
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.column_scales import ColumnScales

PRIOR_WIDTH = 2.5


def coefficient_prior(plausible: float, location: float = 0.0) -> Prior:
    """Its tails yield to clear data, and yet leave a separated coefficient a mean and an sd."""
    return default("student_t", 3, location, PRIOR_WIDTH * plausible)


def coefficient_report(prefix: str, names: Sequence[tuple[str, str]]) -> Report:
    """The labels of coefficients, each given as its term and its label without the prefix."""
    own = tuple((prefix + term, prefix + label) for term, label in names)
    return Report(f"{prefix}coef", (Plate("term", tuple(x for _, x in own)),), own_names=own)


def add_coefficients(builder: Builder, parts: list[Part], terms: list[Term]) -> None:
    """Give each of the parts, which share these terms, coefficients of its own."""
    design = Design.learn(terms, builder.table)
    matrix = builder.rows(f"{parts[0].prefix if len(parts) == 1 else ''}design", design)
    scales = ColumnScales.of(matrix.value, design.has_intercept, builder.table.transform_counts)
    widening = _shared_references(design, scales.rows_apart)
    for part in parts:
        report = coefficient_report(part.prefix, design.names(part.reserved))
        labels = report.plates[0].levels
        location, unit = part.typical
        if design.has_intercept:
            near = np.append(location, np.zeros(len(labels) - 1))
        else:
            near, unit = _without_intercept(scales, location, unit)
        spread = unit * widening / scales.steps(part.link)
        if design.has_intercept:
            spread[0] = unit
        centred = design.has_intercept and len(labels) > 1
        coefficients = builder.parameter(
            report,
            list(map(coefficient_prior, spread, near)),
            near,
            spread,
            centre=scales.centre[1:] if centred else None,
            needs_prior={
                int(at): _unidentified(design, scales, labels, int(at))
                for at in np.flatnonzero(scales.aliased)
            },
        )
        shown = " + ".join(written(term) if term else "Intercept" for term in terms)
        part.add(Fixed(matrix, coefficients, scales.root, builder.table.transform_counts), shown)


@dataclass(frozen=True)
class Centred:
    """A design's columns but for its intercept, less their `centre`."""

    design: Design
    centre: np.ndarray

    def __call__(self, table: Table) -> np.ndarray:
        return self.design(table)[:, 1:] - self.centre


def add_slopes(
    builder: Builder, part: Part, group: np.ndarray, robust: bool = False
) -> tuple[Centred, Ref]:
    """Coefficients for a part's covariates, beside a level for each `group` of rows.

    The columns are centred, so that the levels hold at the covariates' means or, if `robust`, at
    a typical row.
    """
    terms = [term for term in part.covariates if term]
    design = Design.learn([INTERCEPT, *terms], builder.table)
    count, counts = group.max() + 1, builder.table.transform_counts
    remedy = "For so many groups, write a group term such as `(1 | group/subject)`."
    limits.enforce(count, limits.DESIGN_COLUMNS, "pooled groups beside covariates", remedy)
    limits.enforce(count * len(group), limits.DESIGN_CELLS, "design cells", remedy)
    levels = np.column_stack([np.ones(len(group)), np.eye(count)[group, 1:]])
    whole = np.hstack([levels, design(builder.table)[:, 1:]])
    scales = ColumnScales.of(whole, True, counts)
    centred = Centred(design, (scales.centre if robust else weighted.mean(whole, counts))[count:])
    matrix = builder.rows(f"{part.prefix}design", centred)
    widening = _shared_references(design, scales.rows_apart[count - 1 :])[1:]
    spread = part.typical.unit * widening / scales.steps(part.link)[count:]
    report = coefficient_report(part.prefix, design.names(part.reserved)[1:])
    (labels,) = report.plates
    slopes = builder.parameter(
        report,
        list(map(coefficient_prior, spread)),
        0,
        spread,
        needs_prior={
            at: _unidentified(design, scales, ("a constant", *labels.levels), at + 1)
            if count == 1
            else DataError(
                f"`{labels.levels[at]}` only repeats the pooled groups' levels or other terms, "
                "so the data cannot estimate its coefficient.",
                design.columns[at + 1].term[0].span,
                "Remove the term: `pool(subject, by=group)` already gives each group a mean.",
            )
            for at in np.flatnonzero(scales.aliased[count:]).tolist()
        },
    )
    root = np.linalg.qr(np.sqrt(counts)[:, None] * matrix.value, mode="r")
    part.add(Fixed(matrix, slopes, root, counts), " + ".join(map(written, terms)))
    return centred, slopes


def _shared_references(design: Design, rows_apart: np.ndarray) -> np.ndarray:
    """By what factor each column's prior widens, because its term's contrasts share a reference.

    Each of their priors pulls on that one reference. So the term has one prior's precision in
    all, of which the rarer levels, which need it more, take the larger shares.
    """
    contrasts: dict[Term, list[int]] = {}
    for at, column in enumerate(design.columns):
        contrasts.setdefault(column.term, []).append(at)
    rarity, widening = 1 / np.where(rows_apart > 0, rows_apart, 1), np.ones(len(rows_apart))
    for places in contrasts.values():
        first = design.columns[places[0]]
        if any(pick and isinstance(design.variables[node], Factor) for node, pick in first.picks):
            widening[places] = np.sqrt(rarity[places].sum() / rarity[places])
    return widening


def _without_intercept(
    scales: ColumnScales, location: float, unit: float
) -> tuple[np.ndarray, float]:
    """Cell means lie near the outcome's level; slopes through the origin must span that level."""
    norms = np.maximum(np.linalg.norm(scales.root, axis=0), np.finfo(float).tiny)
    level = np.linalg.lstsq(scales.matrix / norms, np.ones(len(scales.matrix)))[0] / norms
    if np.allclose(scales.matrix @ level, 1):
        return location * np.round(level, 12), unit
    return np.zeros_like(level), float(np.hypot(location, unit))


def _unidentified(design: Design, scales: ColumnScales, labels: tuple[str, ...], at: int) -> Error:
    label, column = labels[at], scales.matrix[:, at]
    remedy = f"Remove the term, or give the coefficient a prior, such as `prior {label} = 0`."
    if not column.any():
        cause = f"`{label}` is zero in every row used"
    elif np.ptp(column) == 0:
        cause = f"`{label}` is {column[0]:g} in every row used"
    else:
        partners = [f"`{labels[each]}`" for each in scales.partners(at)]
        cause = f"`{label}` is an exact combination of {listing(partners)} in the rows used"
    span = design.columns[at].term[0].span
    return DataError(f"{cause}, so the data cannot estimate its coefficient.", span, remedy)
