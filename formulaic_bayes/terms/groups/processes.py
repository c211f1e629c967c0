"""The distributions that a block's effects may follow across its levels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from formulaic_bayes.graph.expressions import Attribute, Data, Ref, call
from formulaic_bayes.graph.labels import Plate
from formulaic_bayes.graph.latent import BlockPrior
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.priors import INF, Prior, default
from formulaic_bayes.terms.grouping import Options
from formulaic_bayes.terms.groups.centred_priors import Centring, has_own_priors, uncentred_factor
from formulaic_bayes.terms.groups.covariance import (
    Block,
    Covariance,
    from_sds,
    independent,
    inverse_wishart_factor,
)
from formulaic_bayes.terms.groups.stationary import solve_for_parameters


def distribution(
    block: Block,
    options: Options,
    levels: Mapping[str, Data],
    sizes: np.ndarray,
    centring: Centring | None,
) -> tuple[BlockPrior, str]:
    """Add the process's parameters; return the effects' distribution, and how to print it.

    The published priors of `stationary=false` are for effects measured in their `sizes`.
    """
    process, position = levels["process"], levels["position"]
    if not options.serial:
        by_default = partial(_scale, prior=_half_t, eta=1)
        if not options.stationary:
            scale = Covariance(inverse_wishart_factor(block, sizes))
        elif centring and block.correlated and not block.partial and not has_own_priors(block):
            scale = Covariance(uncentred_factor(block, centring, by_default))
        else:
            scale = by_default(block)
        shape = "student_t" if options.student else "normal"
        if block.size > 1:
            shape += f", {'correlated' if block.correlated else 'uncorrelated'} within a level"
        df = _degrees_of_freedom(block) if options.student else None
        return independent(block, scale, process, df), shape
    if order := options.var:
        chain = (
            _stationary(block, order) if options.stationary else _unrestricted(block, order, sizes)
        )
        # Terms that `||` sets apart have a process, and so a radius, each.
        own = () if block.correlated else (block.terms,)
        radius = block.report("radius", *block.processes, *own)
        block.builder.derived(radius, Attribute(chain, "radius"))
        steps = call("terms.groups.markov.unroll", chain, process, position)
        start = "stationary" if options.stationary else "from zero, not necessarily stationary"
        written = f"VAR({order}), {start}"
    else:
        factor = _scale(block, _off_zero, eta=2).factor
        rho = block.shared("rho", (), [default("uniform", 0, 1)], near=0.5, bounds=(-1, 1))
        steps = call(
            "terms.groups.markov.conditional_autoregression", rho, factor, process, position
        )
        written = "proper CAR on adjacent steps"
    df = _degrees_of_freedom(block) if options.student else None
    prior = BlockPrior(
        call("terms.groups.effects.Markov", steps, df=df),
        memory=order or 1,
        may_explode=not options.stationary,
        is_normal=not options.student,
        is_student=options.student,
    )
    return prior, written + ", Student-t innovations" * options.student


def _half_t(unit: float) -> Prior:
    return default("student_t", 3, 0, 1.5 * unit)


def _off_zero(unit: float) -> Prior:
    """A cross-lag is a ratio of two terms' scales, so those are kept away from zero."""
    return default("gamma", 2, 2 / unit)


def _scale(block: Block, prior: Callable[[float], Prior], eta: float) -> Covariance:
    priors = [prior(unit) for unit in block.units]
    sd = block.shared("sd", (block.terms,), priors, block.units / 2, bounds=(0, INF))
    return from_sds(block, sd, eta)


def _degrees_of_freedom(block: Block) -> Ref:
    prior = default("gamma", 2, 0.1)
    return block.builder.parameter(block.report("nu"), prior, 10, bounds=(1, INF))


def _lag_plates(block: Block, order: int) -> tuple[Plate, ...]:
    lags = Plate("lag", tuple(str(lag + 1) for lag in range(order)))
    return lags, Plate("to", block.terms.levels), Plate("from", block.terms.levels)


def _stationary(block: Block, order: int) -> Ref:
    """Marginal sds and correlations, and a free matrix for each lag's partial autocorrelation."""
    marginal = _scale(block, _off_zero, eta=2)
    plates = _lag_plates(block, order)
    # A term's dependence on the past is shared among the terms, so more of them add no persistence.
    sds = np.repeat(1 / np.arange(1, order + 1), block.size**2) / np.sqrt(block.size)
    priors = [default("normal", 0, sd) for sd in sds]
    persistence = block.shared("persistence", plates, priors, near=0, spread=0.25, reported=False)
    value = call("terms.groups.markov.stationary", marginal.factor, persistence)
    chain = block.builder.add(Derived, f"{block.name}.var", value)
    innovations = block.report("cov", *block.processes, block.terms, block.terms, triangle=0)

    def invert(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return solve_for_parameters(given, ar, cov, innovations, marginal, persistence)

    invertible = None if block.partial else invert
    report = block.report("ar", *block.processes, *plates)
    ar = block.builder.derived(report, Attribute(chain, "ar"), invert=invertible)
    cov = block.builder.derived(innovations, Attribute(chain, "cov"), invert=invertible)
    return chain


def _unrestricted(block: Block, order: int, sizes: np.ndarray) -> Ref:
    """Burgette and Paddock's process: standard normal lag entries, inverse Wishart innovations."""
    plates = _lag_plates(block, order)
    ratios = sizes[:, None] / sizes
    priors = [default("normal", 0, each) for each in ratios.ravel()] * order
    ar = block.shared("ar", plates, priors, near=0, spread=0.2 * ratios / (order * block.size))
    value = call("terms.groups.markov.from_zero", inverse_wishart_factor(block, sizes), ar)
    return block.builder.add(Derived, f"{block.name}.var", value)
