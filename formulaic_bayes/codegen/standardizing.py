"""Where the sampler looks for a parameter, which is no part of the model.

NumPyro maps an unconstrained u onto a prior's support. The sampler moves x, where
u = origin + spread x for a vector or a matrix `spread`, so that x starts near standard normal.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.thresholds import Thresholds

# On a log or logit scale, which has no units.
_BOUNDED_SPREAD = 0.5


def standardizing(node: Parameter) -> dict[str, np.ndarray]:
    """The origin and the spread of the free elements."""
    free = node.free
    lower, upper = np.array([node.priors[at].cut_to(*node.bounds) for at in free]).T
    bounded = np.isfinite(lower) | np.isfinite(upper)
    if node.spread.ndim == 1:
        steps = node.spread[free]
        spread = np.where(bounded, _BOUNDED_SPREAD, steps)
    else:
        steps = np.diag(node.spread)[free]
        spread = np.where(np.diag(bounded), _BOUNDED_SPREAD, node.spread[np.ix_(free, free)])
    origin = np.array(list(map(_unconstrained, node.near[free], steps, lower, upper)))
    if isinstance(node, Thresholds) and node.increasing:
        origin, spread = _of_increasing(node, bool(len(free) < len(node.priors) or bounded.any()))
    return {f"origin of {node.name}": origin, f"spread of {node.name}": spread}


def unstandardized(data: Arrays, name: str, x: Any) -> Any:
    """u for a site's x. A block of latent variables has its own coordinates."""
    if (spread := data.get(f"spread of {name}")) is None:
        return x
    return data[f"origin of {name}"] + (
        (spread * x).sum(axis=1) if spread.ndim == 2 else spread * x
    )


def places(sizes: Mapping[str, int], names: Sequence[str]) -> np.ndarray:
    """Where some sites' coordinates lie in a position that has all these sites, in order."""
    site = np.repeat(list(sizes), list(sizes.values()))
    return np.flatnonzero(np.isin(site, names)).astype(np.int32)


def _unconstrained(near: float, step: float, lower: float, upper: float) -> float:
    """A value that the prior rules out is moved a step inside its range."""
    if not lower < near < upper:
        step = min(abs(step), (upper - lower) / 2)
        near = lower + step if near <= lower else upper - step
    if np.isfinite(lower):
        return np.log(near - lower) - (np.log(upper - near) if np.isfinite(upper) else 0)
    return np.log(upper - near) if np.isfinite(upper) else near


def _of_increasing(node: Thresholds, is_restricted: bool) -> tuple[np.ndarray, np.ndarray]:
    """In the coordinates of `priors.ordered.Increasing`."""
    if is_restricted:
        floors, ceilings = node.ranges()
        is_first_unbounded = np.isinf([floors[0], *ceilings]).all()
        return np.eye(len(node.free))[0] * node.near[0] * is_first_unbounded, np.ones(
            len(node.free)
        )
    assert node.weights
    gaps = np.diff(node.near)
    return (
        np.append(node.weights.value @ node.near, np.log(gaps)),
        np.append(node.spread[0], np.full(len(gaps), _BOUNDED_SPREAD)),
    )
