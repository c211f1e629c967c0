import jax
import numpy as np

import formulaic_bayes as fb
from formulaic_bayes.backend.compiling import tracing
from formulaic_bayes.backend.density import Density
from formulaic_bayes.backend.draws import Attempt, Draws, Settings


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


def unsampled(model, draws=4):
    """A fit of draws near the sampler's start, with the potential and its gradient at each."""

    def work(density, data):
        def at(position):
            slope = jax.value_and_grad(density.potential, 1)(data, position)
            return density.values(data, position, model.planned.stored), slope

        positions = np.random.default_rng(0).normal(0, 0.3, (draws, density.dimension))
        each = jax.jit(at, compiler_options={"xla_backend_optimization_level": 0})
        return jax.tree.map(lambda *found: np.stack(found), *map(each, positions))

    values, slope = on_density(model.emitted, work)
    values = {name: each[None] for name, each in values.items()}
    sampled = Draws(values, {}, Settings(1, 1, draws, 100), (Attempt(0.8, 1, 0, draws),))
    return fb.Fit(model, sampled), slope
