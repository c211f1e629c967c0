import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import log_density

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing
from formulaic_bayes.codegen.density import Density
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import Attempt, Draws, Settings
from formulaic_bayes.plan.conditional import Derivatives


def labels(model):
    return [entry.label for entry in model.graph.population_labels.entries]


def priors(model):
    return {
        entry.label: node.priors[entry.index]
        for node in model.graph.of_kind(Parameter)
        for entry in node.labels.entries(node.name)
    }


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


def assert_planning_keeps_the_posterior(formula, table):
    model = fb.Model(formula, table)
    found = jacobian_discrepancies(model, model.forward)
    np.testing.assert_allclose(found, found[0], atol=1e-7)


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


def whitened_gradient(model):
    """After one refit, the potential's gradient in the only block's coordinates, and those."""
    (block,) = model.planned.of_kind(Latent)
    (split,), size = block.coordinates.splits, block.report.size

    def gradient(density, data):
        start, elsewhere = np.random.default_rng(1).normal(size=(2, density.dimension))
        probe = jax.jit(
            lambda: density.probe(data, start, [block.name, split.before], [split.predictor], ["y"])
        )
        refitted = data | block.coordinates.refit(Derivatives.of(*jax.device_get(probe())))
        return jax.jit(jax.grad(density.potential, 1))(refitted, elsewhere), elsewhere

    return [each[-size:] for each in on_density(model.emitted, gradient)]
