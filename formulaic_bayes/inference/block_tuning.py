"""What warm-up learns for the moves of `inference.blocks`. It is frozen when warm-up ends."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.inference.chains import Trace

_ARCHIVE = 256
_FIRST_SWEEPS, _MOST_SWEEPS = 4, 64
# Sweeps are added until this many draws are worth an independent one.
_DRAWS_TO_FORGET, _LAG = 5.0, 3
# A tenth of what the draws may have, so that one seldom does.
_SAFE_ROUNDING = 1e-3
# Smaller correlations between parameters are mostly noise.
_LEAST_CORRELATION = 0.15


class BlockTuning(NamedTuple):
    """`levels`, terms by levels, `hyper` and `parameters` are places in the position.

    The `archive` holds earlier draws of the levels. A level's log likelihood is roughly
    bᵀv − vᵀHv/2, for H in `curvature` and b in `linear`. `root` is that of the hyperparameters'
    covariance given the levels. Each parameter has a direction in which the others follow it, and
    a `chance` of being the one that leads. A draw takes so many `sweeps`.
    """

    levels: Any
    hyper: Any
    parameters: Any
    archive: Any
    curvature: Any
    linear: Any
    root: Any
    directions: Any
    chance: Any
    sweeps: Any
    is_single: Any
    may_be_single: Any = np.True_

    @classmethod
    def first(cls, levels: np.ndarray, hyper: np.ndarray, dimension: int) -> BlockTuning:
        parameters, (terms, count) = np.setdiff1d(np.arange(dimension), levels), levels.shape
        return cls(
            levels,
            hyper,
            parameters,
            archive=np.random.default_rng(0).normal(size=(_ARCHIVE, terms, count)),
            curvature=np.zeros((terms, terms, count)),
            linear=np.zeros((terms, count)),
            root=np.eye(len(hyper)) / np.sqrt(count),
            directions=np.eye(len(parameters)) / 4,
            chance=np.ones(len(parameters)),
            sweeps=np.int64(_FIRST_SWEEPS),
            is_single=np.False_,
        )

    @property
    def statistics(self) -> tuple[str, ...]:
        return (
            "lp",
            "acceptance_rate",
            "step_size",
            "n_sweeps",
            "single_precision_error",
            "diverging",
        )

    @property
    def dimension(self) -> int:
        return self.levels.size + len(self.parameters)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        return positions

    def after_divergence(self) -> BlockTuning:
        return self._replace(is_single=np.False_, may_be_single=np.False_)

    def adapted(self, trace: Trace) -> BlockTuning:
        """The trace's gradients are those of the priors alone."""
        trace = Trace(*(each[:, each.shape[1] // 5 :] for each in trace))
        draws, gradients = np.concatenate(trace.positions), np.concatenate(trace.gradients)
        curvature, linear = _quadratic(draws[:, self.levels], gradients[:, self.levels])
        time = _autocorrelation_time(trace.positions[..., self.parameters])
        # A parameter that is quick only because it often leads must go on leading.
        need = self.chance * time
        sweeps = np.ceil(self.sweeps * time.max(initial=1) / _DRAWS_TO_FORGET)
        return self._replace(
            archive=draws[np.linspace(0, len(draws) - 1, _ARCHIVE).astype(int)][:, self.levels],
            curvature=curvature,
            linear=linear,
            root=_conditional_root(gradients[:, self.hyper]),
            directions=_regressions(draws[:, self.parameters]),
            chance=need / need.sum() + 0.1 / max(len(need), 1),
            sweeps=np.int64(min(sweeps, 2 * self.sweeps, _MOST_SWEEPS)),
            is_single=self.may_be_single & (trace.statistics[..., -2].max() < _SAFE_ROUNDING),
        )


def _quadratic(values: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """H and b, from draws v of each level and the gradients g of its negative log prior.

    The whole gradient, g + Hv − b, has mean 0, and its covariance with v is the identity. Where v
    is standardized, H's eigenvalues are the shares of the precision that come from the data.
    """
    mean, identity = values.mean(axis=0), np.eye(values.shape[1])
    own, mixed = (np.einsum("nil,njl->lij", x, values - mean) / len(x) for x in (values, gradients))
    root = np.linalg.cholesky(own * (1 + 1e-3 * identity) + 1e-8 * identity)
    inverse = np.linalg.inv(root)
    of_prior = root.mT @ mixed @ inverse.mT
    shares, axes = np.linalg.eigh(identity - (of_prior + of_prior.mT) / 2)
    half = inverse.mT @ axes * np.sqrt(np.clip(shares, 0, 1))[:, None]
    curvature = np.einsum("lik,ljk->ijl", half, half, order="C")
    return curvature, (curvature * mean).sum(axis=1) + gradients.mean(axis=0)


def _conditional_root(gradients: np.ndarray) -> np.ndarray:
    """The gradients' covariance is the mean precision of their coordinates given the rest."""
    precision = gradients.T @ gradients / len(gradients)
    ridge = (1e-6 + np.diag(precision)) * len(precision) / len(gradients)
    return np.linalg.inv(np.linalg.cholesky(precision + np.diag(ridge))).T.copy()


def _regressions(draws: np.ndarray) -> np.ndarray:
    """Row j has the mean change in each coordinate when the jth changes by its sd."""
    sd = draws.std(axis=0) + 1e-3
    standard = (draws - draws.mean(axis=0)) / sd
    correlation = standard.T @ standard / len(draws)
    correlation *= np.abs(correlation) > max(_LEAST_CORRELATION, 4 / np.sqrt(len(draws)))
    np.fill_diagonal(correlation, 1)
    return correlation * sd


def _autocorrelation_time(draws: np.ndarray) -> np.ndarray:
    """That of an AR(1) series with the same correlation at a lag. Disagreeing chains are slow."""
    lag = min(_LAG, draws.shape[1] // 2)
    jumps = np.mean((draws[:, lag:] - draws[:, :-lag]) ** 2, axis=(0, 1))
    correlation = np.clip(1 - jumps / (2 * draws.var(axis=(0, 1)) + 1e-12), 0, 0.99) ** (1 / lag)
    return (1 + correlation) / (1 - correlation)
