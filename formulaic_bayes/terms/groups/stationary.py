"""From a VAR's lag matrices and innovations back to the unknowns that keep it stationary."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.labels import Report
from formulaic_bayes.terms.groups.covariance import Covariance, given_matrix


def solve_for_parameters(
    given: Mapping[str, np.ndarray],
    ar: Ref,
    cov: Ref,
    cov_report: Report,
    unknowns: Covariance,
    persistence: Ref,
) -> dict[str, np.ndarray]:
    """The values beneath `ar` and `cov`, which must be set together; unset lag entries are 0."""
    if ar.name not in given or cov.name not in given:
        cause = f"In a stationary process, `{ar}` and `{cov}` can only be set together."
        raise UsageError(cause, remedy="Set both; entries of the lag matrices left out are 0.")
    innovations = given_matrix(given[cov.name], cov_report, np.nan)
    size, order = innovations.shape[-1], given[ar.name].shape[-3]
    pairs = zip(
        np.nan_to_num(given[ar.name]).reshape(-1, order, size, size),
        innovations.reshape(-1, size, size),
        strict=True,
    )
    autocovariances = [_autocovariances(*pair, ar.name) for pair in pairs]
    marginal = np.array([each[0] for each in autocovariances])
    sds = np.sqrt(np.diagonal(marginal, axis1=1, axis2=2))
    _, sd, correlation = unknowns
    values = {str(sd): sds, persistence.name: np.array(list(map(_persistence, autocovariances)))}
    if correlation:
        values[correlation.name] = marginal / sds[:, :, None] / sds[:, None, :]
    return values


def _autocovariances(ar: np.ndarray, cov: np.ndarray, name: str) -> np.ndarray:
    """Γ(h) = cov(x[t], x[t − h]) for h = 0, …, p."""
    from scipy.linalg import solve_discrete_lyapunov

    order, size, _ = ar.shape
    companion = np.eye((order + 1) * size, k=-size)
    companion[:size, :-size] = np.hstack(list(ar))
    if (radius := np.abs(np.linalg.eigvals(companion)).max()) >= 1:
        cause = (
            f"These values of `{name}` have spectral radius {radius:.3g}, so are not stationary."
        )
        raise UsageError(cause, remedy="Shrink them, or write `stationary=false`.")
    stacked = solve_discrete_lyapunov(companion, np.pad(cov, (0, order * size)))
    return np.array(np.hsplit(stacked[:size], order + 1))


def _persistence(gamma: np.ndarray) -> np.ndarray:
    """Whittle's recursion, undoing `terms.groups.markov.stationary` lag by lag."""
    inv, identity = np.linalg.inv, np.eye(gamma.shape[-1])
    forward_root = backward_root = np.linalg.cholesky(gamma[0])
    forward = backward = np.zeros((0, *identity.shape))
    found = []
    for lag in range(1, len(gamma)):
        unexplained = gamma[lag] - (forward @ gamma[lag - 1 : 0 : -1]).sum(axis=0)
        partial = inv(forward_root) @ unexplained @ inv(backward_root).T
        shrink = np.linalg.cholesky(identity - partial @ partial.T)
        found.append(inv(shrink) @ partial)
        newest = forward_root @ partial @ inv(backward_root)
        newest_back = backward_root @ partial.T @ inv(forward_root)
        forward, backward = (
            np.array([*(forward - newest @ backward[::-1]), newest]),
            np.array([*(backward - newest_back @ forward[::-1]), newest_back]),
        )
        forward_root = forward_root @ shrink
        backward_root = (
            backward_root @ inv(np.linalg.cholesky(identity + found[-1].T @ found[-1])).T
        )
    return np.array(found)
