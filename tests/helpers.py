import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import log_density

from formulaic_bayes.backend.compiling import tracing
from formulaic_bayes.backend.density import Density
from formulaic_bayes.graph.nodes import Latent, Parameter


def labels(model):
    return [entry.label for entry in model.graph.population_labels.entries]


def flat(fit, label):
    """Draws with the chains end to end."""
    values = fit.draws(label).values
    return values.reshape(-1, *values.shape[2:])


def on_density(emitted, work):
    """Run `work(density, data)` under the package's JAX settings, returning NumPy arrays."""
    with tracing():
        return jax.tree.map(np.asarray, work(Density(emitted), dict(emitted.data)))


def jacobian_discrepancies(model, plain):
    """The planned log density less the plain one and the Jacobian, which must be constant."""
    names = [node.name for kind in (Parameter, Latent) for node in model.graph.of_kind(kind)]

    def discrepancies(density, data):
        def unknowns(position):
            return density.values(data, position, names)

        @jax.jit
        def discrepancy(position):
            jacobian = jax.jacrev(lambda at: ravel_pytree(unknowns(at))[0])(position)
            expected = log_density(plain.load(), (plain.data,), {}, unknowns(position))[0]
            return density.potential(data, position) + expected + jnp.linalg.slogdet(jacobian)[1]

        return [
            discrepancy(each)
            for each in np.random.default_rng(0).normal(size=(4, density.dimension))
        ]

    return on_density(model.emitted, discrepancies)
