"""Simulations, new data and likelihoods of models with rules, items and other responses at once."""

import numpy as np
import pandas as pd
import pytest
from invented import invented
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.inference.marginalize import marginalized
from formulaic_bayes.studies.generating import with_responses

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
FIRST, SECOND = "c1 ~ bandit(r1, subject=id)", "c2 ~ bandit(r2, subject=id)"


@pytest.fixture
def trials():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(range(8), 5), "age": rng.normal(size=8).repeat(5)})
    table[["c1", "c2"]] = rng.integers(1, 3, (40, 2))
    table[["r1", "r2", "a", "b", "c", "stopped"]] = rng.integers(0, 2, (40, 6)).astype(float)
    table[["x", "rt"]] = rng.normal(size=(40, 2))
    table.loc[table.index % 5 > 0, ["a", "b", "c"]] = np.nan
    return table


def test_each_rule_is_paid_from_its_own_column_of_one_schedule(trials):
    schedule = pd.DataFrame({"option": [1, 2], "r1": [0, 1], "r2": [1, 0]})
    drawn = fb.Model(f"{FIRST}; {SECOND}", trials).simulate(schedule=schedule, seed=1)
    assert (drawn.r1 == (drawn.c1 == 2)).all()
    assert (drawn.r2 == (drawn.c2 == 1)).all()


@pytest.mark.parametrize("other", ["c2 ~ bandit(r1, subject=id)", "r1 ~ bernoulli()"])
def test_a_column_cannot_be_written_twice(trials, other):
    schedule = pd.DataFrame({"option": [1, 2], "r1": [0, 1], "copy": [0, 1]})
    with pytest.raises(fb.UsageError, match="would each write the column `r1`"):
        fb.Model(f"{FIRST}; {other}", trials).simulate(schedule=schedule, seed=1)
    mended = fb.Model(f"{FIRST.replace('r1', 'copy')}; {other}", trials.assign(copy=trials.r1))
    drawn = mended.simulate(schedule=schedule, seed=1)
    assert (drawn["copy"] == (drawn.c1 == 2)).all()


def test_a_missed_trial_keeps_no_observed_time(trials):
    trials["c1"] = trials.c1.mask(trials.index.isin([3, 7]))
    schedule = pd.DataFrame({"option": [1, 2], "r1": [0, 1]})
    drawn = fb.Model(f"{FIRST}; rt ~ c1", trials).simulate(schedule=schedule, seed=1)
    assert drawn.c1.notna().all()
    assert list(drawn.index[drawn.rt.isna()]) == [3, 7]


def test_weightless_rows_and_their_censoring_are_emptied(trials):
    trials["w"] = 1.0 * (trials.index > 2)
    model = fb.Model("rt | weights(w) + cens(stopped) ~ 1; x ~ 1", trials)
    drawn = model.simulate(seed=1)
    assert drawn.loc[:2, ["rt", "stopped"]].isna().all(axis=None)
    assert (drawn.stopped[3:] == 0).all()
    assert np.array_equal(fb.Model(model.formula, drawn).bound.responses[0].used, trials.w)
    assert np.array_equal(with_responses(model, drawn).graph.arrays["rt.present"], trials.w)


def test_a_response_beside_long_answers_is_simulated(trials):
    long = trials.dropna().melt(["id", "rt"], ["a", "b", "c"], "item", "answer")
    model = fb.Model("t =~ rasch(answer, item=item, person=id); rt ~ 1", long)
    drawn = model.simulate({"Intercept": 100, "sigma": 0.01}, seed=1)
    assert drawn.rt.to_numpy() == pytest.approx(100, abs=0.1)
    assert (drawn.groupby("id").rt.nunique() == 1).all()


@pytest.mark.parametrize(
    ("formula", "response", "columns"),
    [
        (f"{FIRST}; rt ~ x", "rt", ["rt", "x"]),
        (f"{FIRST}; {SECOND}", "c2", ["id", "c2", "r2"]),
        (f"{FIRST}; t =~ rasch(a, b, c); t ~ age", "c1", ["id", "c1", "r1"]),
    ],
)
def test_new_data_need_only_the_columns_of_the_response(trials, formula, response, columns):
    fit = invented(formula, trials)
    for ask in (fit.log_likelihood, fit.predict):
        found = ask(trials[columns].head(10), response=response)
        assert found.values == pytest.approx(ask(response=response).values[..., :10])


def test_a_new_subject_needs_no_covariate_of_another_responses_pool(trials):
    fit = invented(f"{FIRST} + pool(id) + age; rt ~ x + pool(id)", trials)
    new = trials[["id", "rt", "x"]].replace({"id": {7: 99}})
    found = fit.log_likelihood(new, response="rt").values
    assert np.isfinite(found).all()
    assert found[..., :35] == pytest.approx(fit.log_likelihood(response="rt").values[..., :35])


def test_new_persons_are_scored_without_the_rules_columns(trials):
    fit = invented(f"{FIRST}; t =~ rasch(a, b, c); t ~ age", trials)
    found = fit.scores(trials.dropna()[["a", "b", "c", "age"]])
    assert found.to_numpy() == pytest.approx(fit.scores(trials.dropna()).to_numpy())


def test_means_far_from_the_nodes_are_integrated_though_no_parameter_is_extreme(trials):
    fit = invented("t =~ rasch(a, b, c); t ~ age", trials)
    graph, draws = fit.model.graph, fit.posterior.pooled()
    draws = {name: each[[0] * 200] for name, each in draws.items()}
    slope, sd, *locations = (
        next(x for x in graph.all_labels.entries if x.label == label)
        for label in ("t.age", "t.sd", "a.difficulty", "b.difficulty", "c.difficulty")
    )
    slopes, sds = draws[slope.node].reshape(200), draws[sd.node].reshape(200)
    slopes[:], sds[:] = 0.0, 0.5
    slopes[1:4], sds[1:4] = (0.4, 0.0, 0.35), (0.5, 0.03, 0.04)
    found = marginalized(graph, graph.arrays, draws)(draws)[3]
    is_answered, z = trials.a.notna(), np.linspace(-9, 9, 401)
    thresholds = np.array([draws[x.node][3].flat[x.index] for x in locations])
    for at, row in trials[is_answered].iterrows():
        chances = special.expit((0.35 * row.age + 0.04 * z)[:, None] - thresholds)
        given = stats.bernoulli(chances).pmf(row[["a", "b", "c"]].to_numpy(int)).prod(axis=1)
        assert found[at] == pytest.approx(
            np.log(np.trapezoid(given * stats.norm.pdf(z), z)), abs=1e-3
        )
    assert not found[~is_answered].any()


def test_a_row_without_answers_has_no_error_under_two_traits(trials):
    fit = invented("t =~ rasch(a, b); u =~ rasch(c, d)", trials.assign(d=1 - trials.a))
    found = fit.log_likelihood().values
    assert not found[..., trials.a.isna()].any()
    assert (found[..., trials.a.notna()] < 0).all()
