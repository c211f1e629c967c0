"""The complementary log-log link: g(p) = log(−log(1 − p)), so p = 1 − exp(−exp(η)).

That is the chance of at least one event under the cumulative hazard exp(η). Families list this
link by name; one that none lists says which it is `like`.
"""

from formulaic_bayes.families.links import ZERO_TO_ONE, Array, Link, log1mexp, register_link
from formulaic_bayes.lazy import jnp


def _hazard(eta: Array) -> Array:
    # An overflow would poison the gradient of a row whose outcome is simply certain.
    return jnp.exp(jnp.minimum(eta, 600))


def _log_inverse(eta: Array) -> Array:
    # Far below zero, exp(η) underflows and the result is η to working precision.
    return jnp.where(eta < -36, eta, log1mexp(-_hazard(jnp.maximum(eta, -36))))


register_link(
    Link(
        "cloglog",
        lambda p, xp: xp.log(-xp.log1p(-p)),
        lambda eta: -jnp.expm1(-_hazard(eta)),
        log_inverse=_log_inverse,
        log_complement=lambda eta: -_hazard(eta),
        unit=0.75,
        bounds=ZERO_TO_ONE,
    )
)
