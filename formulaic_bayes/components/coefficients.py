"""Population-level terms: a design matrix, its coefficients, and their default priors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.components.builder import Builder, Part
from formulaic_bayes.components.scales import ColumnScales
from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, Error, listing
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.nodes import Fixed
from formulaic_bayes.graph.priors import default
from formulaic_bayes.syntax.terms import INTERCEPT, Term, written

PRIOR_WIDTH = 2.5


def add_coefficients(builder: Builder, parts: list[Part], terms: list[Term]) -> None:
    """Give each of the parts, which share these terms, coefficients of its own."""
    design = Design.learn(terms, builder.table)
    matrix = builder.rows(f"{parts[0].prefix if len(parts) == 1 else ''}design", design)
    scales = ColumnScales.of(matrix.value, design.has_intercept)
    for part in parts:
        names = [
            (part.prefix + term, part.prefix + label) for term, label in design.names(part.reserved)
        ]
        labels = tuple(label for _, label in names)
        location, unit = part.typical
        if design.has_intercept:
            near = np.append(location, np.zeros(len(names) - 1))
            spread = np.append(unit, unit / scales.own[1:])
        else:
            near, unit = _without_intercept(matrix.value, scales, location, unit)
            spread = unit / scales.own
        priors = [default("normal", *pair) for pair in zip(near, PRIOR_WIDTH * spread, strict=True)]
        if design.has_intercept:
            priors[0] = default("student_t", 3, location, PRIOR_WIDTH * unit)
        centred = design.has_intercept and len(names) > 1
        coefficients = builder.parameter(
            Report(f"{part.prefix}coef", (Plate("term", labels),), own_names=tuple(names)),
            priors,
            near,
            spread,
            centre=matrix.value[:, 1:].mean(axis=0) if centred else None,
            needs_prior={
                int(at): _unidentified(design, matrix.value, scales, labels, int(at))
                for at in np.flatnonzero(scales.aliased)
            },
        )
        shown = " + ".join(written(term) if term else "Intercept" for term in terms)
        part.add(Fixed(matrix, coefficients, scales.root), shown)


def add_slopes(
    builder: Builder, part: Part, group: np.ndarray
) -> tuple[Callable[[Table], np.ndarray], Ref]:
    """Coefficients for a part's covariates, beside a level for each `group` of rows.

    The columns are centred, so that the levels hold at the covariates' means. Returns the recipe
    for those columns, and the coefficients.
    """
    terms = [term for term in part.covariates if term]
    design = Design.learn([INTERCEPT, *terms], builder.table)
    means = design(builder.table)[:, 1:].mean(axis=0)

    def centred(table: Table) -> np.ndarray:
        return design(table)[:, 1:] - means

    matrix, count = builder.rows(f"{part.prefix}design", centred), group.max() + 1
    remedy = "For so many groups, write a group term such as `(1 | group/subject)`."
    limits.enforce(count, limits.DESIGN_COLUMNS, "pooled groups beside covariates", remedy)
    limits.enforce(count * len(group), limits.DESIGN_CELLS, "design cells", remedy)
    levels = np.column_stack([np.ones(len(group)), np.eye(count)[group, 1:]])
    whole = np.hstack([levels, design(builder.table)[:, 1:]])
    scales = ColumnScales.of(whole, True)
    spread = part.typical.unit / scales.own[count:]
    names = [(part.prefix + a, part.prefix + b) for a, b in design.names(part.reserved)[1:]]
    labels = Plate("term", tuple(label for _, label in names))
    slopes = builder.parameter(
        Report(f"{part.prefix}coef", (labels,), own_names=tuple(names)),
        [default("normal", 0, PRIOR_WIDTH * each) for each in spread],
        0,
        spread,
        needs_prior={
            at: _unidentified(design, whole, scales, ("a constant", *labels.levels), at + 1)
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
    root = np.linalg.qr(matrix.value, mode="r")
    part.add(Fixed(matrix, slopes, root), " + ".join(map(written, terms)))
    return centred, slopes


def _without_intercept(
    matrix: np.ndarray, scales: ColumnScales, location: float, unit: float
) -> tuple[np.ndarray, float]:
    """Cell means lie near the outcome's level; slopes through the origin must span that level."""
    norms = np.maximum(np.linalg.norm(scales.root, axis=0), np.finfo(float).tiny)
    level = np.linalg.lstsq(matrix / norms, np.ones(len(matrix)))[0] / norms
    if np.allclose(matrix @ level, 1):
        return location * np.round(level, 12), unit
    return np.zeros_like(level), float(np.hypot(location, unit))


def _unidentified(
    design: Design, matrix: np.ndarray, scales: ColumnScales, labels: tuple[str, ...], at: int
) -> Error:
    label, column = labels[at], matrix[:, at]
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
