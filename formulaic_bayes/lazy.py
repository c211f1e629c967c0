"""Large modules that load on first use.

A family keeps its declaration and its density in one module, yet checking a model must not pay
for importing JAX. Nor should a fit and its summary pay for xarray or matplotlib.
`lazy_loader.load` will not serve, since for `jax.numpy` it imports `jax` at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["jax", "jnp", "lax", "mpl", "nn", "random", "special", "xr"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import matplotlib as mpl
    import xarray as xr
    from jax import lax, nn, random
    from jax.scipy import special
else:
    jax = _Deferred("jax")
    jnp = _Deferred("jax.numpy")
    lax = _Deferred("jax.lax")
    mpl = _Deferred("matplotlib")
    nn = _Deferred("jax.nn")
    random = _Deferred("jax.random")
    special = _Deferred("jax.scipy.special")
    xr = _Deferred("xarray")
