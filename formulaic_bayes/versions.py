"""The software that makes a fit's draws."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata

_LIBRARIES = ("formulaic_bayes", "numpyro", "jax", "numpy", "scipy", "pandas", "formulae", "arviz")


@cache
def installed_versions() -> Mapping[str, str]:
    found = {name: metadata.version(name) for name in _LIBRARIES}
    return found | {"python": platform.python_version()}
