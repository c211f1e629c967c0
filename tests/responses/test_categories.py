"""Ordinal and categorical responses."""

import jax
import numpy as np
import pandas as pd
import pytest
from family_laws import INVERSE, one_draw, pinned
from helpers import flat, labels, on_density
from scipy import special, stats

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.distribution import Response

CUTS = np.array([-1.0, 0.2, 0.9])
QUICK = {"seed": 1, "chains": 2, "cores": 1, "quiet": True}


def cumulative(cdf, mu, cuts):
    return np.diff([0, *cdf(cuts - mu), 1])


def adjacent(cdf, mu, cuts):
    up = cdf(mu - cuts)
    weights = np.array([up[:k].prod() * (1 - up[k:]).prod() for k in range(len(cuts) + 1)])
    return weights / weights.sum()


def sequential(cdf, mu, cuts):
    stop = np.append(cdf(cuts - mu), 1)
    return np.array([stop[k] * (1 - stop[:k]).prod() for k in range(len(stop))])


def categorical(cdf, mu, cuts):
    return special.softmax([0, *(mu + cuts)])


BY_HAND = {each.__name__: each for each in (cumulative, adjacent, sequential, categorical)}


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300), np.arange(300) % 15
    place = np.searchsorted(CUTS, 0.8 * x + rng.logistic(size=300))
    words = np.array(["poor", "fair", "good", "best"])[place]
    return pd.DataFrame(
        {"y": place + 1, "word": words, "x": x, "year": 2000 + x, "g": g, "b": g % 2}
    )


@pytest.mark.parametrize(
    ("name", "link"),
    [
        (name, link)
        for name, kind in FAMILIES.items()
        if issubclass(kind, Categories)
        for link in kind.links
    ],
)
def test_probabilities_draws_and_gradients(name, link):
    scores = np.array([-1.0, 0, 2, 7])

    def law(mu):
        given = (
            {"mu": mu, "threshold": CUTS} if name != "categorical" else {"mu": mu[..., None] + CUTS}
        )
        return Response(FAMILIES[name](link), scores=scores, asked=0.0, **given)

    def work(key):
        near, far = law(np.array(0.4)), np.array([[-60.0], [60.0]])
        tails = jax.value_and_grad(lambda mu: law(mu).log_prob(scores).sum())(far)
        return near.log_prob(scores), near.mean, near.sample(key, (5000,)), tails

    with precision():
        density, mean, draws, tails = jax.tree.map(np.asarray, jax.jit(work)(jax.random.key(0)))
    chances = BY_HAND[name](INVERSE[link], 0.4, CUTS)
    np.testing.assert_allclose(np.exp(density), chances)
    assert mean == pytest.approx(chances @ scores)
    assert stats.chisquare((draws[:, None] == scores).sum(axis=0), 5000 * chances).pvalue > 1e-4
    assert all(np.isfinite(each).all() for each in tails)


def test_codes_keep_their_numeric_order_and_labels():
    model = fb.Model("y ~ cumulative()", pd.DataFrame({"y": [3, -1, 0, -3, 2, 1, -2] * 9}))
    assert labels(model) == [f"threshold[{k}|{k + 1}]" for k in range(-3, 3)]
    simulated = model.simulate({"threshold": [-1.5, -1, -0.3, 0.3, 1, 1.5]}, seed=1)
    assert set(simulated.y) == set(range(-3, 4))


@pytest.mark.parametrize("declared", ["by the column", "by the formula"])
def test_a_category_that_nobody_chose_is_kept(ratings, declared):
    levels = ["poor", "fair", "so-so", "good", "best"]
    model = fb.Model(f"word ~ sequential(levels={levels})", ratings)
    if declared == "by the column":
        model = fb.Model(
            "word ~ sequential()", ratings.assign(word=pd.Categorical(ratings.word, levels, True))
        )
    assert labels(model)[1:3] == ["threshold[fair|so-so]", "threshold[so-so|good]"]
    assert model.simulate({"threshold": 0}, seed=1).word.cat.categories.tolist() == levels


def test_predictions_and_effects_are_by_category(ratings):
    model = fb.Model("y ~ cumulative(probit) + b + offset(x)", ratings.assign(y=10 * ratings.y))
    fit, new = pinned(model, {"coef": [0.7], "threshold": CUTS}), ratings.iloc[[4, 1]][["b", "x"]]

    def chances(mu):
        return np.array([cumulative(special.ndtr, each, CUTS) for each in mu])

    expected, predicted = chances(0.7 * new.b + new.x), fit.predict(new)
    assert predicted.category.values.tolist() == ["10", "20", "30", "40"]
    np.testing.assert_allclose(one_draw(predicted), expected)
    np.testing.assert_allclose(one_draw(fit.predict(new, "P(20)")), expected[:, 1])
    np.testing.assert_allclose(one_draw(fit.predict(new, "score")), expected @ [10, 20, 30, 40])
    np.testing.assert_allclose(one_draw(fit.predict(new, "mu")), 0.7 * new.b + new.x)
    summary = fit.predict_summary(new)["mean"]
    np.testing.assert_allclose(summary, expected.ravel())
    assert summary[1, "30"] == pytest.approx(expected[1, 2])
    effect = fit.effect("b", data=new)
    assert effect.index.tolist() == [f"P({level}).b[1 - 0]" for level in (10, 20, 30, 40)]
    np.testing.assert_allclose(effect["mean"], (chances(0.7 + new.x) - chances(new.x)).mean(axis=0))


def test_thresholds_are_on_the_predictors_own_origin(ratings):
    near, far = (
        fb.fit("y ~ adjacent() + x", ratings.assign(x=ratings[each]), **QUICK)
        for each in ("x", "year")
    )
    assert far.verdict.healthy
    moved_back = flat(far, "threshold") - 2000 * flat(far, "x")[:, None]
    np.testing.assert_allclose(
        moved_back.mean(axis=0), flat(near, "threshold").mean(axis=0), atol=0.03
    )
    np.testing.assert_allclose(
        moved_back.std(axis=0), flat(near, "threshold").std(axis=0), rtol=0.15
    )


def test_thresholds_may_have_predictors_of_their_own(ratings):
    model = fb.Model("y ~ sequential() + b; threshold ~ year", ratings)
    slopes = np.array([0.1, -0.2, 0.3])
    values = {f"threshold[{k + 1}|{k + 2}].coef": [slopes[k]] for k in range(3)}
    fit = pinned(model, values | {"coef": [0.5], "threshold": CUTS - 2000 * slopes})
    expected = [
        sequential(special.expit, 0.5 * row.b, CUTS + slopes * row.x)[row.y - 1]
        for row in ratings.itertuples()
    ]
    np.testing.assert_allclose(one_draw(fit.log_likelihood()), np.log(expected))


@pytest.mark.parametrize(
    "priors",
    [
        "",
        "prior threshold[2|3] = 0.1",
        "prior threshold[1|2] ~ uniform(-3, 0); prior threshold[3|4] ~ gamma(2, 1)",
    ],
)
def test_the_samplers_thresholds_increase_and_have_the_right_jacobian(ratings, priors):
    model = fb.Model(f"y ~ cumulative(); {priors}", ratings)
    free = model.graph["threshold"].free

    def work(density, data):
        def at(x):
            def thresholds(x):
                return density.values(data, x, ["threshold"])["threshold"]

            return thresholds(x), jax.jacfwd(thresholds)(x), density.potential(data, x)

        return jax.jit(jax.vmap(at))(np.random.default_rng(0).normal(size=(20, len(free))))

    values, jacobians, potentials = on_density(model.emitted, work)
    assert (np.diff(values) > 0).all()
    laws = [stats.t(3, 0, 2.5)] * 3
    if "gamma" in priors:
        laws = [stats.uniform(-3, 3), laws[1], stats.gamma(2)]
    counts = np.bincount(ratings.y)[1:]
    expected = np.array([counts @ np.log(cumulative(special.expit, 0, each)) for each in values])
    expected += sum(laws[at].logpdf(values[:, at]) for at in free)
    assert np.ptp(expected + np.linalg.slogdet(jacobians[:, free])[1] + potentials) < 1e-7


def test_prior_draws_of_thresholds_are_order_statistics():
    model = fb.Model(
        "y ~ cumulative(); prior threshold ~ uniform(0, 1)", pd.DataFrame({"y": range(10)})
    )
    drawn = np.array(
        [list(model.simulate(seed=seed).attrs["parameters"].values()) for seed in range(80)]
    )
    assert stats.kstest(drawn[:, 2], stats.beta(3, 7).cdf).pvalue > 1e-3
    partly = list(model.simulate({"threshold[2|3]": 0.5}, seed=1).attrs["parameters"].values())
    assert partly[2] == 0.5
    assert partly == sorted(partly)
    with pytest.raises(fb.UsageError, match="increase"):
        model.simulate({"threshold[2|3]": 0.5, "threshold[4|5]": 0.4})


def test_each_category_is_a_part_and_group_effects_are_correlated_across_them(ratings):
    model = fb.Model('word ~ categorical(ref="poor"); mu ~ x + (1 | g); good ~ . + b - x', ratings)
    assert labels(model)[:6] == [
        "best.Intercept",
        "best.x",
        "fair.Intercept",
        "fair.x",
        "good.Intercept",
        "good.b",
    ]
    assert "g.cor[best.Intercept, good.Intercept]" in labels(model)


def test_three_categories_in_five_separated_rows():
    table = pd.DataFrame({"y": list("aabbc"), "x": [1, 2, 3, 4, 5]})
    fit = fb.fit("y ~ categorical() + x", table, **QUICK)
    chances = fit.predict(pd.DataFrame({"x": [-1e4, 3, 1e4]}))
    np.testing.assert_allclose(chances.sum("category"), 1)
    odds = [flat(fit, f"{each}.Intercept") + 3 * flat(fit, f"{each}.x") for each in "bc"]
    expected = special.softmax([0 * odds[0], *odds], axis=0)
    np.testing.assert_allclose(chances.sel(row=1).values.reshape(-1, 3), expected.T)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("word ~ cumulative()", "order is unknown"),
        ("y ~ cumulative(levels=[1, 2, 3])", "They are: 1, 2, 3"),
        ("y ~ cumulative(levels=[1, 2, 2])", "listed twice"),
        ("x ~ cumulative()", "Too many categories"),
        ("I(0 * x) ~ categorical()", "two or more"),
        ("y ~ acat()", r"adjacent\(\)"),
        ("y ~ sratio()", r"sequential\(\)"),
        ("y ~ adjacent() + cs(x)", "threshold ~ x"),
        ("y ~ cumulative(); threshold ~ x", "could cross"),
        ("y ~ adjacent() + x; threshold ~ x", "Remove it from the main"),
        ("y ~ cumulative() + pool(g)", r"\(1 \| subject\)"),
        ("y ~ cumulative() + x + year", "exact combination"),
        ("y ~ cumulative(); prior Intercept ~ normal(0, 1)", "threshold"),
        ("y ~ cumulative(); prior threshold = 1", "increase"),
        ("y | cens(b) ~ cumulative()", "does not take"),
        ("y ~ hurdle(logit, cumulative)", "cannot wrap"),
        ("word ~ categorical(); mugood ~ x", "`good ~"),
        ("word ~ categorical(ref=goood)", "`good`"),
        ("word ~ bernoulli()", r"categorical\(\)"),
    ],
)
def test_mistakes(ratings, formula, words):
    with pytest.raises(fb.Error, match=words):
        fb.Model(formula, ratings)


def test_a_reference_that_nobody_chose_is_not_replaced_silently():
    table = pd.DataFrame({"mode": pd.Categorical(["b", "c"] * 5, ["a", "b", "c"])})
    with pytest.raises(fb.DataError, match="Nobody chose `a`"):
        fb.Model("mode ~ categorical()", table)
    assert "against `b`" in str(fb.Model('mode ~ categorical(ref="b")', table))
