"""Default priors for slopes on columns that lie far from zero, such as calendar years.

The intercepts at year 0 must then be vast, and correlated with the slopes at nearly −1. Priors on
those sds and that correlation make this so unlikely that the slopes lose their variance. So the
priors are for effects c at the columns' centres, and the model's effects are Tc.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.labels import Labels
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.terms.column_scales import ColumnScales
from formulaic_bayes.terms.groups.covariance import Block, Covariance, given_matrix

_FAR_SDS = 3.0


class Centring(NamedTuple):
    """T, and a plausible size for each of the centred effects."""

    uncentre: np.ndarray
    units: np.ndarray


def distant_centres(scales: ColumnScales) -> np.ndarray:
    """Each column's centre if that is far from zero, and otherwise 0."""
    sds = np.sqrt(weighted.variance(scales.matrix, scales.counts))
    is_far = (np.abs(scales.centre) > _FAR_SDS * sds) & (np.ptp(scales.matrix, axis=0) > 0)
    return scales.centre * is_far * scales.has_intercept


def has_own_priors(block: Block) -> bool:
    """Whether a `prior` statement speaks of the sds or correlations as they are reported."""
    sds = block.report("sd", *block.processes, block.terms)
    labels = Labels([*sds.entries("sd"), *block.report("cor").entries("cor")])
    return any(map(labels.find, block.builder.prior_targets))


def uncentred_factor(
    block: Block, centring: Centring, scale: Callable[[Block], Covariance]
) -> Expression:
    """The Cholesky factor of the effects' covariance. `scale` adds sds and correlations."""
    builder, name = block.builder, block.name
    factor, own_sd, own_cor = scale(replace(block, name=f"{name}.centred", units=centring.units))
    uncentre = builder.constant(f"{name}.uncentre", centring.uncentre)
    value = call("terms.groups.cholesky.mapped", uncentre, factor)
    moved = builder.add(Derived, f"{name}.cov_factor", value)
    of_sd = block.report("sd", *block.processes, block.terms)
    of_cor = block.report("cor", *block.processes, block.terms, block.terms, triangle=1)

    def invert(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        sds = given.get(sd.name, np.array(np.nan))
        if np.isnan(sds).any():
            remedy = f"Set all of `{name}.sd`, or set `{name}.centred.sd` and its `cor` instead."
            raise UsageError(f"`{name}.sd` is only partly set.", remedy=remedy)
        correlation = given_matrix(given.get(cor.name, np.full(of_cor.shape, np.nan)), of_cor, 1)
        root = np.linalg.solve(centring.uncentre, sds[..., None] * np.linalg.cholesky(correlation))
        own = np.linalg.norm(root, axis=-1, keepdims=True)
        return {str(own_sd): own, str(own_cor): (root / own) @ (root / own).mT}

    sd = builder.derived(of_sd, call("terms.groups.cholesky.deviations", moved), invert=invert)
    cor = builder.derived(of_cor, call("terms.groups.cholesky.correlation", moved), invert=invert)
    builder.notes.append(
        f"{name}: a slope's column lies far from zero, so the priors are for the effects at its "
        f"centre, `{name}.centred`."
    )
    return moved
