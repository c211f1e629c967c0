"""Where a default prior or a cap, and not the data, decides an estimate.

A prior's pull on θ is Cov(z, log prior) for θ's normal scores z. To first order, that is how many
posterior sds the prior has moved θ (Kallioinen et al. 2024).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from formulaic_bayes.errors import listing
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.priors import INF, Prior
from formulaic_bayes.results.draws.convergence import normal_scores

_STRONG_PULL = 0.8
_FAR_TAIL = 0.005
# Under separation, the posterior's outer tail is the prior's: this many times the inner's length.
_LOPSIDED = 2.5
# The distance to a cap has this sd over its mean if the data's own estimate is 1.5 errors past it.
_PRESSED_SPREAD = 0.88
_NEAR_A_CAP = 0.2
_FEWEST_DRAWS = 400
_MOST_OFFERED = 12
# The default priors that can pull, by their log densities up to a constant.
_LOG_KERNELS: dict[str, Callable[..., np.ndarray]] = {
    "normal": lambda x, m, s: -0.5 * ((x - m) / s) ** 2,
    "student_t": lambda x, df, m, s: -(df + 1) / 2 * np.log1p(((x - m) / s) ** 2 / df),
    "lognormal": lambda x, m, s: -0.5 * ((np.log(x) - m) / s) ** 2,
    "gamma": lambda x, a, b: (a - 1) * np.log(x) - b * x,
}


def _cdf(prior: Prior, x: float) -> float:
    from scipy.special import gammainc, ndtr, stdtr

    if prior.name == "gamma":
        shape, rate = prior.arguments
        return gammainc(shape, rate * x)
    *df, m, s = prior.arguments
    z = ((np.log(x) if prior.name == "lognormal" else x) - m) / s
    return stdtr(*df, z) if df else ndtr(z)


def complaints(graph: Graph, draws: Mapping[str, np.ndarray]) -> Iterator[str]:
    """`draws` are pooled over the chains."""
    nodes = graph.of_kind(Parameter)
    # A horseshoe's scales follow from the user's own arguments, and are meant to pull.
    shrunk = [x for x in nodes if any(p.is_scaled for p in x.priors)]
    chosen = {parent.name for node in shrunk for parent in graph.parents(node)}
    for node in nodes:
        values = draws[node.name].reshape(len(draws[node.name]), -1)
        if len(values) < _FEWEST_DRAWS or node.is_standardised or node.name in chosen:
            continue
        if not node.joint and not node.doubt:
            yield from _pressed_on_caps(node, values)
        if not node.is_shifted and (not node.joint or node.joint.prior.default):
            yield from _pulled(node, values)


def _can_pull(prior: Prior) -> bool:
    return prior.default and prior.name in _LOG_KERNELS


def _pulled(node: Parameter, values: np.ndarray) -> Iterator[str]:
    places = [at for at, prior in enumerate(node.priors) if _can_pull(prior)]
    if not places:
        return
    reported = values[:, places].T
    if node.centre is not None:
        values = np.column_stack([values[:, 0] + values[:, 1:] @ node.centre, values[:, 1:]])
    values, priors = values[:, places].T, [node.priors[at] for at in places]
    log_priors = np.array(
        [_LOG_KERNELS[p.name](x, *p.arguments) for p, x in zip(priors, values, strict=True)]
    )
    pulls = _pulls(normal_scores(values), log_priors)
    separated, conflicting = [], []
    for at in np.flatnonzero(np.abs(pulls) > _STRONG_PULL).tolist():
        low, median, high = np.quantile(reported[at], [0.005, 0.5, 0.995])
        inner, outer = (median - low, high - median)[:: 1 if pulls[at] < 0 else -1]
        below = _cdf(priors[at], float(np.median(values[at])))
        if node.labels.is_of_coefficients and outer > _LOPSIDED * inner:
            separated.append(places[at])
        elif (1 - below if pulls[at] < 0 else below) < _FAR_TAIL:
            conflicting.append((places[at], float(median)))
    if node.centre is not None and any(separated):
        # The intercept only follows a separated slope.
        separated = [at for at in separated if at]
        conflicting = [each for each in conflicting if each[0]]
    if separated:
        yield _separation(node, separated)
    if conflicting:
        yield _conflict(node, dict(conflicting))


def _pulls(scores: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
    """Each element's own prior's, or all of theirs together where that stands clear of noise."""
    own = (scores * log_priors).mean(axis=1) - scores.mean(axis=1) * log_priors.mean(axis=1)
    total = log_priors.sum(axis=0)
    joint = scores @ (total - total.mean()) / len(total)
    noise = 6 * (total - log_priors).std(axis=1) / np.sqrt(len(total))
    return np.where(np.abs(joint) - noise > np.abs(own), joint, own)


def _labels(node: Parameter, places: list[int]) -> list[str]:
    entries = node.labels.entries(node.name)
    return [entries[at].label for at in places]


def _separation(node: Parameter, places: list[int]) -> str:
    labels = _labels(node, places)
    offered = "; ".join(
        "prior {} ~ normal({:.2g}, {:.2g})".format(label, *node.priors[at].arguments[-2:])
        for label, at in zip(labels[:_MOST_OFFERED], places, strict=False)
    )
    return (
        f"The data do not limit the size of {listing(labels, 4)}, which the default prior alone "
        "does. That is separation: some rows' outcomes are predicted perfectly. Merge rare levels, "
        f"or say what is plausible, as in `{offered}`."
    )


def _conflict(node: Parameter, medians: dict[int, float]) -> str:
    if node.joint:
        return (
            f"The data conflict with the default prior on {node.labels.quantity}, which holds the "
            "variances away from small values. Leave out `stationary=false`, or give smaller "
            f"scales in `prior {node.labels.quantity} ~ inv_wishart(df, scales)`."
        )
    labels, (at, median) = _labels(node, list(medians)), next(iter(medians.items()))
    wider = f"student_t(3, 0, {3 * abs(median):.2g})"
    if node.priors[at].name in ("lognormal", "gamma"):
        wider = f"lognormal({np.log(median):.2g}, 3)"
    return (
        f"The data conflict with the default prior on {listing(labels, 4)}, which pulls the "
        f"estimate towards it. Give a wider one, such as `prior {labels[0]} ~ {wider}`."
    )


def _pressed_on_caps(node: Parameter, values: np.ndarray) -> Iterator[str]:
    """Against an end of a uniform prior, or a bound that cuts a default one away from zero."""
    pressed: dict[tuple[str, float], list[int]] = {}
    for at in node.free.tolist():
        prior = node.priors[at]
        ends = prior.cut_to(*node.bounds)
        for end, bound in zip(ends, node.bounds, strict=True):
            is_cut = _can_pull(prior) and 0 < abs(end) < INF
            if not (end != bound if prior.name == "uniform" else is_cut):
                continue
            distance, width = np.abs(values[:, at] - end), ends[1] - ends[0]
            reach = _NEAR_A_CAP * (width if width < INF else abs(end))
            if distance.mean() < min(reach, distance.std() / _PRESSED_SPREAD):
                pressed.setdefault((prior.name, end), []).append(at)
    for (name, end), places in pressed.items():
        labels = _labels(node, places)
        remedy = "Transform the response, or correct its most extreme values."
        if name == "uniform":
            lower, upper = node.bounds
            wider = f"uniform({lower:g}, {upper:g})" if upper - lower < INF else "flat"
            remedy = f"Give a prior that reaches further, such as `prior {labels[0]} ~ {wider}`."
        yield f"The data press {listing(labels, 4)} against {end:g}, where its prior ends. {remedy}"
