import jax
import numpy as np

from formulaic_bayes.backend.compiling import tracing
from formulaic_bayes.backend.density import Density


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
