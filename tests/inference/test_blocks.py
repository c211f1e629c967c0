"""Each move of the sampler by blocks leaves the posterior as it is, and together they find it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_planning_keeps_the_posterior
from rule_tasks import call_of, played
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.inference.blocks import Moves, State
from formulaic_bayes.inference.programs import Programs

PRIORS = "; prior *.spread ~ lognormal(0, 0.4)"
# These priors are about standard normal in the sampler's coordinates, for the importance weights.
CORRELATED = f"""{call_of("perseveration")} + pool(subject); tau ~ . - pool(subject)
prior *.spread ~ lognormal(-0.5, 0.5); prior subject.cor ~ lkj(6); prior tau ~ lognormal(0, 0.5)
prior alpha.median ~ beta(8, 8); prior stickiness.median ~ normal(0, 1)"""
BETA = f"""{call_of("bandit")} + pool(subject, dist=beta)
prior *.spread ~ lognormal(2.3, 0.5); prior alpha.mean ~ beta(8, 8); prior tau.mean ~ beta(8, 8)"""
MOVES = {
    "levels": lambda moves, key, state: moves.of_levels(key, state),
    "parameters": lambda moves, key, state: moves.of_parameters(key, state),
    "hyperparameters": lambda moves, key, state: moves.of_hyperparameters(key, state, 0.8)[0],
}


@pytest.fixture(autouse=True)
def by_blocks_however_small(monkeypatch):
    monkeypatch.setattr("formulaic_bayes.plan.blocks._FEWEST_TRIALS", 0)


def weighted_before_and_after(formula, count=20_000):
    """Importance samples of the posterior, and where three moves of each kind take them."""
    model, rng = fb.Model(formula, played("perseveration", 2, 5)), np.random.default_rng(0)
    programs = Programs(model.planned, model.emitted)
    density, tuning = programs._density, programs._kernel()[1]
    # Any tuning is valid, so this one is arbitrary.
    half = rng.normal(size=tuning.curvature.shape)
    tuning = tuning._replace(
        curvature=np.einsum("ikl,jkl->ijl", half, half),
        linear=rng.normal(size=tuning.linear.shape),
        directions=rng.normal(0, 0.4, tuning.directions.shape),
        root=tuning.root + rng.normal(0, 0.1, tuning.root.shape),
    )
    proposal = stats.t(8, scale=1.1)
    parameters = proposal.rvs((count, len(tuning.parameters)), rng)

    @jax.jit
    def run(data, tuning, parameters, keys):
        moves = Moves(density, "subject.effect", data, tuning)

        def one(parameters, key):
            position = jnp.zeros(density.dimension).at[tuning.parameters].set(parameters)
            population, _ = moves.population(position)
            effects = population.prior.sample(jax.random.fold_in(key, 3))
            position = position.at[tuning.levels].set(population.mean + effects.T)
            log_weight = -density.potential(data, position) - population.prior.log_prob(effects)

            def moved(move):
                def step(at, state):
                    return move(moves, jax.random.fold_in(key, at), state)

                start = State(position, moves.log_likelihood(position))
                return jax.lax.fori_loop(0, 3, step, start).position

            return log_weight, position, {name: moved(move) for name, move in MOVES.items()}

        return jax.vmap(one)(parameters, keys)

    keys = jax.random.split(jax.random.key(0), count)
    log_weights, before, after = jax.device_get(run(model.emitted.data, tuning, parameters, keys))
    log_weights = np.nan_to_num(log_weights, nan=-np.inf) - proposal.logpdf(parameters).sum(axis=1)
    return special.softmax(log_weights), before, after


@pytest.mark.parametrize("formula", [CORRELATED, pytest.param(BETA, marks=pytest.mark.slow)])
def test_each_move_leaves_the_posterior_unchanged(formula):
    with tracing():
        weights, before, by_move = weighted_before_and_after(formula)
    kept = weights > 1e-12
    weights, before = weights[kept], before[kept]
    assert 1 / (weights**2).sum() > 500

    def moments(x):
        bounded = np.tanh(x / 2)
        return np.hstack([bounded, (bounded[:, None] * bounded[..., None]).reshape(len(x), -1)])

    for name, after in by_move.items():
        assert weights @ (after[kept] != before).any(axis=1) > 0.5, name
        changes = weights[:, None] * (moments(after[kept]) - moments(before))
        assert (np.abs(changes.sum(axis=0)) <= 4 * np.sqrt((changes**2).sum(axis=0))).all(), name


@pytest.fixture(scope="module")
def trials():
    table, rng = played("bandit", 6, 25), np.random.default_rng(1)
    return table.assign(age=table["subject"] ** 2 / 10, pace=rng.normal(size=len(table)))


def plan_of(terms, trials):
    model = fb.Model(f"{call_of('bandit')} + {terms}", trials)
    return model.planned.of_kind(Latent)[0].coordinates


def test_only_what_is_constant_within_subjects_is_free_of_the_data(trials):
    free = plan_of("pool(subject); alpha ~ age; tau ~ pace", trials).hyperparameters
    assert {"alpha.median", "tau.median", "alpha.coef", "tau.spread"} <= set(free)
    assert "tau.coef" not in free


def test_a_second_block_leaves_the_model_to_nuts(trials):
    assert not hasattr(plan_of("pool(subject); alpha ~ (1 | trial)", trials), "hyperparameters")


def test_centred_coordinates_keep_the_density(trials):
    formula = f"{call_of('bandit')} + pool(subject); alpha ~ age; tau ~ pace"
    assert_planning_keeps_the_posterior(formula, trials)


def test_new_subjects_are_scored_in_double_where_single_precision_loses_them(trials):
    """The base cancels, and the population is known, so each subject's posterior is on a grid."""
    formula = """rule mine(r, base) {
      param alpha in (0, 1)
      state V[option] = 0
      choose softmax((V + base) * 3)
      V[choice] += alpha * (r - V[choice])
    }
    choice ~ mine(reward, base, trial=trial, options=4) + pool(subject)
    prior alpha.median = 0.5; prior alpha.spread = 1"""
    fit = fb.fit(formula, trials.assign(base=1e6), seed=1, quiet=True)
    assert fit.verdict.healthy and len(fit.sampled.attempts) == 1
    assert fit.sampled.statistics["single_precision_error"].max() > 0.01
    for subject, own in trials.groupby("subject"):
        alpha = special.expit(stats.norm.ppf((np.arange(400) + 0.5) / 400))
        values, log_likelihood = np.zeros((4, 400)), 0
        for choice, reward in zip(own["choice"].astype(int) - 1, own["reward"], strict=True):
            log_likelihood += special.log_softmax(3 * values, axis=0)[choice]
            values[choice] += alpha * (reward - values[choice])
        mean = special.softmax(log_likelihood) @ alpha
        assert fit.draws(f"alpha.value[{subject}]").mean() == pytest.approx(mean, abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize(
    "terms",
    [
        "pool(subject); alpha ~ age; tau ~ pace",
        "pool(subject, dist=beta)",
        "pool(subject); tau ~ . - pool(subject)",
    ],
)
def test_the_posterior_is_that_of_nuts_without_a_plan(terms, trials):
    formula = f"{call_of('bandit')} + {terms}"
    formula += "" if "beta" in terms else PRIORS
    ours = fb.fit(formula, trials, seed=1, quiet=True).summary(extra=True)
    plain = fb.fit(formula, trials, seed=1, quiet=True, plan=False, draws=3000).summary(extra=True)
    ours, plain = (x[~x.index.str.endswith("tau.mean")] for x in (ours, plain))
    assert (abs(ours["mean"] - plain["mean"]) < 4 * np.hypot(ours["mcse"], plain["mcse"])).all()
    np.testing.assert_allclose(ours["sd"], plain["sd"], rtol=0.2)
