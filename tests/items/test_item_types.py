"""An item is a family on the trait, and a new type of item is one class and one registration."""

import jax
import numpy as np
import pytest
from item_formulas import log_integral, mixed_table
from scipy import special, stats
from set_values import fit_at, pick, value_of

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.ordinal import Adjacent, Cumulative, Sequential
from formulaic_bayes.graph.priors import default
from formulaic_bayes.items.densities import CategoryBank, every_column
from formulaic_bayes.items.types.base import ITEM_TYPES, Items, ItemType, register_item_type


class Steps(ItemType):
    name, equation = "steps", "logit P(y > k | y >= k) = {slope}({trait} - threshold[k])"

    def items(self):
        slope, near = self.slopes(self.logistic_slopes())
        cuts = self.cuts(slope, near, self.cumulative_odds(near))
        return Items(Sequential(), slope, {"threshold": self.by_step(cuts)}, near**2 / 2)


class Slipping(Categories):
    name, links = "slipping", ("logit",)

    def log_probabilities(self, scores, mu, cut, guess, slip):
        knows = jax.nn.sigmoid(mu.value - cut.value)
        right = guess.value + (1 - guess.value - slip.value) * knows
        return jax.numpy.log(jax.numpy.stack([1 - right, right], axis=-1))


class FourParameter(ItemType):
    name, location, is_binary = "fourpl", "difficulty", True
    equation = "P(1) = guess + (1 - guess - slip) * logistic({slope}({trait} - difficulty))"

    def items(self):
        slope, near = self.slopes(self.logistic_slopes())
        given = {"cut": self.cuts(slope, near, self.cumulative_odds(near))}
        for name in ("guess", "slip"):
            given[name] = self.auxiliary(name, default("beta", 2, 10), 0.1, (0, 0.5))
        return Items(Slipping(), slope, given, near**2 / 4)


@pytest.fixture
def registered():
    fb.register_family(Slipping)
    register_item_type(Steps)
    register_item_type(FourParameter)
    yield
    del FAMILIES["slipping"], ITEM_TYPES["steps"], ITEM_TYPES["fourpl"]


def steps(t, slope, thresholds):
    passes = [special.log_expit(slope * (t - each)) for each in thresholds]
    stops = [special.log_expit(slope * (each - t)) for each in thresholds]
    return np.cumsum([0 * t, *passes], axis=0) + np.array([*stops, 0 * t])


def test_types_registered_from_outside_have_their_formulas_likelihood(registered):
    table = mixed_table(60)
    model = fb.Model("t =~ steps(ga, gc) + fourpl(ba)", table)
    assert "ba: P(1) = guess + (1 - guess - slip) * logistic(slope * (t" in str(model)
    fit = fit_at(model, {"ba.slope": 1.4, "ba.difficulty": 0.3, "ba.guess": 0.2, "ba.slip": 0.1})
    own = {x: (value_of(fit)(f"{x}.slope"), value_of(fit)(f"{x}.threshold")) for x in ("ga", "gc")}

    def log_joint(t, row):
        right = 0.2 + 0.7 * special.expit(1.4 * (t - 0.3))
        of_steps = sum(pick(steps(t, *own[name]), getattr(row, name)) for name in own)
        return stats.norm.logpdf(t) + of_steps + pick(np.log([1 - right, right]), row.ba)

    rows = table.drop_duplicates(["gc", "ba"]).itertuples()
    expected = {row.Index: log_integral(lambda t, row=row: log_joint(t, row)) for row in rows}
    found = fit.log_likelihood().values[0, 0, list(expected)]
    assert found == pytest.approx(list(expected.values()), abs=1e-3)
    assert fit.item_table().loc["ba", "slip"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("family", "log_cdf"),
    [(Cumulative("logit"), special.log_expit), (Cumulative("probit"), special.log_ndtr)],
)
def test_a_short_items_end_categories_are_exact_far_out(family, log_cdf):
    scores, t = np.array([[0.0, 1, 2, 3], [0, 1, np.nan, np.nan]]), np.array([-2e4, -30, 30, 2e4])
    bank = CategoryBank(
        family, slope=np.ones(2), scores=scores, threshold=np.array([[-1, 0.5, 2], [0.3] * 3])
    )
    at = every_column(bank).log_density
    with precision():
        lowest, highest = (at(np.array(y)[:, None], t) for y in ([0.0, 0], [3.0, 1]))
    np.testing.assert_allclose(lowest, log_cdf(np.array([[-1], [0.3]]) - t), rtol=1e-9)
    np.testing.assert_allclose(highest, log_cdf(t - np.array([[2], [0.3]])), rtol=1e-9)


@pytest.mark.parametrize("count", [4, 20])
def test_adjacent_categories_few_or_many(count):
    cuts, y = np.linspace(-2, 2, count - 1), np.arange(count - 1.0)
    bank = CategoryBank(Adjacent(), slope=0.7, scores=np.append(y, np.nan), threshold=cuts)
    with precision():
        found = jax.jit(bank.log_density)(y, 0.4)
    logits = np.cumsum([0, *(0.7 * 0.4 - cuts[:-1])])
    np.testing.assert_allclose(found, special.log_softmax(logits))
