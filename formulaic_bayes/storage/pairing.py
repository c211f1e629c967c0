"""Keeping saved draws with the model that they were drawn from.

Loading binds the formula afresh, under a release that may differ from the one that saved it. So
the file says what each array of draws is, which priors were in force, and what the model's log
density was at a few draws. Names and priors are put back; any other change alters that density.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from formulaic_bayes.errors import FileError
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Derived, Node, Parameter
from formulaic_bayes.graph.priors import FORMS, Prior
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.draws.posterior import Posterior
from formulaic_bayes.storage.frames import Described

_WITNESSES = 5
# Rounding differs between machines by far less, and no change that matters by so little.
_TOLERANCE, _RELATIVE_TOLERANCE = 1e-5, 1e-9


def describe(graph: Graph, name: str) -> Described:
    """What an array of draws is."""
    node = next((each for each in graph.nodes if each.name == name), None)
    described: Described = {"node": name, "labels": _labels(node)}
    if isinstance(node, Parameter):
        described["priors"] = list(map(_prior_to_json, node.priors))
        described["joint"] = node.joint and _prior_to_json(node.joint.prior)
        described["centre"] = None if node.centre is None else node.centre.tolist()
    return described


def witness(model: CompiledModel, values: Mapping[str, np.ndarray]) -> Described:
    pooled = Posterior(model.graph, values).pooled()
    picked = np.linspace(0, len(next(iter(pooled.values()))) - 1, _WITNESSES).astype(int).tolist()
    likelihood, prior = _log_densities(model, values, picked).T.astype(str).tolist()
    return {"draws": picked, "log_likelihood": likelihood, "log_prior": prior}


def pair[M: CompiledModel](
    model: M, saved: list[Described], arrays: list[np.ndarray], witnessed: Described
) -> tuple[M, dict[str, np.ndarray]]:
    """The model under its saved priors, and the draws under this release's names for its nodes.

    An error says how the model differs from the one that was fitted.
    """
    graph = model.graph
    names = [_present_name(each, saved, graph) for each in saved]
    values = dict(zip(names, arrays, strict=True))
    # Some files list priors for smooths' weights. A block's density is confirmed below.
    changed = [
        node
        for name, each in zip(names, saved, strict=True)
        if "priors" in each
        and not isinstance(graph[name], Latent)
        and (node := _with_saved_priors(graph[name], each)) is not graph[name]
    ]
    model = model.with_graph(graph.with_nodes(changed)) if changed else model
    # Scores that were integrated out are drawn back when they are wanted.
    added = [x for x in graph.stored if x not in values and not isinstance(graph[x], Trait)]
    for name in (name for name in added if not isinstance(graph[name], Derived)):
        raise FileError(f"it has `{name}`, of which there are no draws.")
    _confirm(model, values, witnessed)
    if added:
        from formulaic_bayes.codegen import queries

        posterior = Posterior(graph, values)
        found = queries.derived(model.graph, model.forward, posterior.pooled(), added)
        values |= {name: x.reshape(*posterior.shape, *x.shape[1:]) for name, x in found.items()}
    return model, values


def _labels(node: Node | None) -> Described | None:
    if node is None:
        return None
    report = node.labels if isinstance(node, Parameter) else node.report
    if report is None:
        return None
    if report.own_names is not None:
        return {"each": [label for _, label in report.own_names]}
    return {"quantity": report.quantity, "axes": [list(plate.levels) for plate in report.plates]}


def _present_name(described: Described, saved: list[Described], graph: Graph) -> str:
    """Labels are public and stay put; a node's name only settles a tie between them."""
    name, labels = described["node"], described["labels"]
    if labels is None or (name in graph.stored and _labels(graph[name]) == labels):
        return name
    unclaimed = set(graph.stored) - {each["node"] for each in saved}
    alike = [each for each in unclaimed if _labels(graph[each]) == labels]
    if len(alike) != 1:
        raise FileError(f"it has nothing labelled as the draws of `{name}` are.")
    return alike[0]


def _with_saved_priors(node: Node, described: Described) -> Node:
    if not isinstance(node, Parameter):
        raise FileError(f"`{node.name}` is not one of its parameters.")
    priors = tuple(map(_prior_from_json, described["priors"]))
    joint, centre = node.joint, described["centre"]
    if joint and described["joint"]:
        joint = replace(joint, prior=_prior_from_json(described["joint"]))
    present = None if node.centre is None else node.centre.tolist()
    if (priors, joint, centre) == (node.priors, node.joint, present):
        return node
    centre = None if centre is None else np.array(centre, dtype=float)
    return replace(node, priors=priors, joint=joint, centre=centre)


def _prior_to_json(prior: Prior) -> Described:
    # As text, since JSON has no infinity.
    arguments = [repr(float(each)) for each in prior.arguments]
    return asdict(prior) | {"arguments": arguments}


def _prior_from_json(described: Described) -> Prior:
    if described["name"] not in FORMS:
        raise FileError(f"there is no distribution `{described['name']}`.")
    return replace(Prior(**described), arguments=tuple(map(float, described["arguments"])))


def _log_densities(
    model: CompiledModel, values: Mapping[str, np.ndarray], picked: Any
) -> np.ndarray:
    from formulaic_bayes.codegen import queries

    draws = Posterior(model.graph, values).picked(picked)
    return queries.log_densities(model.graph, model.forward, draws)


def _confirm(model: CompiledModel, values: Mapping[str, np.ndarray], witnessed: Described) -> None:
    def agree(now: np.ndarray, then: np.ndarray) -> bool:
        return np.allclose(now, then, _RELATIVE_TOLERANCE, _TOLERANCE, equal_nan=True)

    likelihood, prior = _log_densities(model, values, witnessed["draws"]).T
    if not agree(likelihood, np.array(witnessed["log_likelihood"], dtype=float)):
        raise FileError("it gives the data another likelihood.")
    saved = np.array(witnessed["log_prior"], dtype=float)
    finite = np.isfinite(prior) & np.isfinite(saved)
    constant = (saved[finite] - prior[finite])[:1].sum()
    if not agree(prior + constant, saved):
        raise FileError("it gives the unknowns another distribution.")
