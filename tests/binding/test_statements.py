"""A rule beside other statements, against the models that hold each statement alone."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from support.helpers import labels

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import tracing
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter

RULE = "choice ~ bandit(reward) + pool(subject)"
TIMES = "rt ~ lognormal() + x + (1 | subject)"
TRAIT = "worry =~ rasch(a, b, c)"
ITEMS = ["a", "b", "c"]

pytestmark = pytest.mark.filterwarnings("ignore:.*rows dropped")


@pytest.fixture(scope="module")
def repeated():
    """Trials with gaps in `rt`, a missed choice, and a subject's answers on each of their rows."""
    rng, subject = np.random.default_rng(0), np.arange(96) // 12
    choice, second, reward = rng.integers(2, size=(3, 96)) + np.array([[1.0], [1], [0]])
    x, answers = rng.normal(size=96), (np.arange(8)[:, None] > [1, 3, 5]).astype(int)
    rt = np.exp(0.5 * x + 0.2 * rng.normal(size=96))
    rt[[3, 17, 40]] = choice[[17, 60]] = np.nan
    columns = {"choice": choice, "second": second, "reward": reward, "x": x, "rt": rt}
    return pd.DataFrame(columns | dict(zip(ITEMS, answers[subject].T, strict=True))).assign(
        subject=subject
    )


@pytest.fixture(scope="module")
def trials(repeated):
    data = repeated.copy()
    data[ITEMS] = data[ITEMS].mask(data.duplicated("subject"), axis=0)
    return data


def unknowns(graph):
    return [*graph.of_kind(Parameter), *graph.of_kind(Latent)]


def density(model, values):
    emitted = model.forward
    with tracing():
        at = jax.jit(lambda data, values: log_density(emitted.load(), (data,), {}, values)[0])
        return float(at(dict(emitted.data), values))


def some_values(graph):
    rng = np.random.default_rng(1)
    return {
        node.name: node.near.reshape(node.labels.shape) + rng.uniform(0, 0.1, node.labels.shape)
        if isinstance(node, Parameter)
        else rng.normal(0, 0.5, node.report.shape)
        for node in unknowns(graph)
    }


@pytest.fixture(scope="module")
def rule_alone(trials):
    model = fb.Model(RULE, trials)
    return model, density(model, some_values(model.graph))


@pytest.mark.parametrize("other", [TIMES, "second ~ bandit(reward, subject=subject)", TRAIT])
def test_the_joint_density_is_the_sum_of_the_separate_ones(trials, rule_alone, other):
    joint, apart = fb.Model(f"{other}; {RULE}", trials), fb.Model(other, trials)
    values, graph = {}, joint.graph
    for model in (rule_alone[0], apart):
        own = graph.beneath(graph[each.node] for each in model.bound.responses)
        names = (node.name for node in unknowns(own))
        values |= dict(zip(names, some_values(model.graph).values(), strict=True))
    expected = rule_alone[1] + density(apart, some_values(apart.graph))
    assert density(joint, values) == pytest.approx(expected, abs=1e-8)


def test_labels_have_a_prefix_only_among_several_responses(trials):
    assert "alpha.median" in labels(fb.Model(f"{RULE}; {TRAIT}", trials))
    found = labels(fb.Model(f"{RULE}; {TIMES}; choice.tau ~ x", trials))
    assert {"choice.alpha.median", "choice.tau.x", "rt.x", "rt.sigma"} <= set(found)


def test_a_gap_in_the_second_response_breaks_no_run(trials):
    bound = fb.Model(f"{RULE}; {TIMES}", trials).bound
    choice, rt = bound.responses
    assert np.bincount(choice.runs(bound.table)).tolist() == [12] * 8
    assert np.flatnonzero(~choice.observes(bound.table)).tolist() == [17, 60]
    assert np.flatnonzero(~rt.used).tolist() == [3, 17, 40]


def test_a_gap_in_a_traits_predictor_cannot_break_a_run(trials):
    with pytest.raises(fb.DataError, match="cannot be dropped from its sequence"):
        fb.Model(f"{RULE}; {TRAIT}; worry ~ rt", trials)


def test_a_tie_joins_a_rule_to_another_response(trials):
    """With no correlation, the tied block is the two separate ones side by side."""
    formula = "choice ~ bandit(reward, subject=subject); alpha ~ (1 |{0} subject)\n"
    formula += "rt ~ lognormal() + (1 |{0} subject)"
    tied, apart = (fb.Model(formula.format(tie), trials) for tie in (" p |", ""))
    assert "subject.cor[choice.alpha.Intercept, rt.Intercept]" in labels(tied)
    values = some_values(apart.graph)
    joined = some_values(tied.graph) | values
    for name in ("subject.sd", "subject.effect"):
        joined[name] = np.concatenate([values[name], joined.pop(f"{name}#2")], axis=-1)
    (cor,) = joined.keys() - values.keys()
    joined[cor] = 0 * joined[cor]
    uniform_cor = np.log(0.5)
    assert density(tied, joined) == pytest.approx(density(apart, values) + uniform_cor, abs=1e-8)


def test_answers_that_repeat_on_each_trial_are_refused(repeated):
    with pytest.raises(fb.DataError, match="`a` is the same on all of a subject's trials"):
        fb.Model(f"{RULE}; {TRAIT}", repeated)


@pytest.mark.parametrize("use", ["alpha ~ worry", "rt ~ lognormal() + worry"])
def test_a_subjects_trait_cannot_predict_each_trial(trials, use):
    with pytest.raises(fb.Error, match="`worry` has a value for each row"):
        fb.Model(f"{RULE}; {TRAIT}; {use}", trials)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::formulaic_bayes.errors.FitWarning")
def test_a_rule_and_a_regression_are_sampled_together(trials):
    fit = fb.fit(f"{RULE}; {TIMES}", trials, chains=1, warmup=200, draws=200, seed=1)
    known = trials.dropna(subset="rt")
    slope = np.polyfit(known["x"], np.log(known["rt"]), 1)[0]
    assert fit.summary("rt.x")["mean"].item() == pytest.approx(slope, abs=0.015)
    assert len(fit.states()) == len(trials)
