"""`prior coef ~ horseshoe()`: the unknown scales that it adds to the graph.

Coefficient j is normal(0, (u / sⱼ) (1/(τλⱼ)² + 1/c²)^−½), where u is the part's unit and sⱼ the
column's sd. Each part has one global scale τ and one slab c, and each coefficient a local λⱼ.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.errors import PriorError, Span
from formulaic_bayes.graph.expressions import Data, Ref, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.labels import Plate, Report
from formulaic_bayes.graph.nodes import Derived, Node, Parameter
from formulaic_bayes.graph.predictors import Fixed, Predictor
from formulaic_bayes.graph.priors import INF, Prior, default


def add_horseshoes(graph: Graph, spans: dict[str, Span]) -> Graph:
    """`spans` has the place of a horseshoe statement for each node that one reaches."""
    designs = {
        term.coefficients.name: (term, predictor.unit)
        for predictor in graph.of_kind(Predictor)
        for term in predictor.terms
        if isinstance(term, Fixed)
    }
    for node in (each for each in graph.of_kind(Parameter) if each.name in spans):
        entries = [e for e in node.labels.entries(node.name) if node.priors[e.index].is_scaled]
        prefix, span = node.labels.quantity.removesuffix("coef"), spans[node.name]
        for entry in entries:
            if node.name not in designs or entry.label == f"{prefix}Intercept":
                cause = f"A horseshoe is for the slopes of plain terms, not `{entry.label}`."
                remedy = f"Give that its own prior, as in `prior {entry.label} ~ normal(0, 1)`."
                raise PriorError(cause, span, remedy)
        at = [entry.index for entry in entries]
        prior, *rivals = {node.priors[each] for each in at}
        if rivals:
            cause = "The coefficients of one part share one horseshoe, but these arguments differ."
            raise PriorError(cause, span, "Give each statement the same arguments.")
        term, unit = designs[node.name]
        columns, counts = term.matrix.value[term.counts > 0][:, at], term.counts[term.counts > 0]
        rows, sds = weighted.sample_size(counts), np.sqrt(weighted.variance(columns, counts))
        varies: np.ndarray = np.ptp(columns, axis=0) > 0
        sizes = np.where(varies, sds, np.abs(columns[0]))
        units = Data(f"{node.name}.units", unit / np.where(sizes > 0, sizes, 1))
        terms = Plate("term", tuple(entry.label for entry in entries))
        added = _scales(f"{prefix}horseshoe", prior, terms, rows)
        scales = call("priors.shrinkage.horseshoe", *(Ref(each.name) for each in added[:3]), units)
        spread, near = node.spread.copy(), node.near.copy()
        spread[at], near[at] = units.value / math.sqrt(rows), 0
        graph = graph.with_nodes([replace(node, scales=scales, spread=spread, near=near), *added])
    return graph


def _scales(name: str, prior: Prior, terms: Plate, rows: float) -> list[Node]:
    """τ, λ, c², and then c as it is reported."""
    given = prior.by_name
    overall = given.get("scale_global") or given["par_ratio"] / math.sqrt(rows)
    shape, variance = given["df_slab"] / 2, given["scale_slab"] ** 2

    def positive(labels: Report, prior: Prior, near: float) -> Parameter:
        ones = np.ones(labels.size)
        priors = (prior,) * labels.size
        return Parameter(labels.quantity, labels, priors, near * ones, ones, (0, INF))

    of_tau, of_slab = Report(f"{name}.global"), Report(f"{name}.slab")
    tau = positive(of_tau, default("student_t", given["df_global"], 0, overall), overall)
    local = positive(Report(f"{name}.local", (terms,)), default("student_t", given["df"], 0, 1), 1)
    inverse_gamma = default("inv_gamma", shape, shape * variance)
    squared = positive(Report(f"{name}.slab_variance"), inverse_gamma, variance)
    slab = Derived(of_slab.quantity, call("jnp.sqrt", Ref(squared.name)), report=of_slab)
    return [replace(tau, report=of_tau), local, squared, slab]
