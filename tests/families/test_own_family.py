"""Families that users register."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from family_laws import one_draw, pinned
from scipy import stats

import formulaic_bayes as fb


class Geometric(fb.Counts):
    name = "geometric"
    links = ("log",)

    def log_density(self, y, mu):
        return y * mu.log - (y + 1) * jnp.log1p(mu.value)

    def log_tails(self, y, mu):
        above = -(y + 1) * jnp.log1p(1 / mu.value)
        return jnp.log(-jnp.expm1(above)), above

    def mean(self, mu):
        return mu.value

    def sample(self, key, mu):
        raise AssertionError("A hurdle draws from the tails.")


def test_a_users_family_can_be_wrapped_and_simulated(table):
    fb.register_family(Geometric)
    model = fb.Model("count ~ hurdle(logit, geometric)", table)
    fit, law = pinned(model, {"any.coef": [0], "amount.coef": [np.log(3)]}), stats.geom(1 / 4)
    expected = np.log(0.5 * np.where(table["count"] == 0, 1, law.pmf(table["count"])))
    np.testing.assert_allclose(one_draw(fit.log_likelihood()), expected)
    drawn = fit.predict(kind="response").values
    assert abs(drawn[drawn > 0].mean() - law.mean()) < 4 * law.std() / np.sqrt((drawn > 0).sum())


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"name": "gamma"}, "cannot be named"),
        ({"name": "log"}, "cannot be named"),
        ({"name": "two words"}, "cannot be named"),
        ({"links": "log"}, "tuple"),
        ({"mean": fb.Family.mean}, "lacks: mean"),
        ({"auxiliary_names": ("shape",)}, "auxiliary_names"),
        ({"auxiliaries": lambda self, y: {"k": fb.Auxiliary("gamma(2, 1)", 1)}}, "not a prior"),
    ],
)
def test_a_faulty_declaration_is_explained(table, members, words):
    with pytest.raises(fb.UsageError, match=words):
        fb.register_family(type("Faulty", (Geometric,), members))
        fb.Model("count ~ geometric()", table)


SETTINGS = {}


def known_error(read):
    """A normal family whose sd is whatever `read` gives."""

    @fb.register_family
    class Known(fb.Family):
        name, links, scale = "known", ("identity",), 1.0

        def log_density(self, y, mu):
            return jax.scipy.stats.norm.logpdf(y, mu.value, read(self))

        def mean(self, mu):
            return mu.value

        def sample(self, key, mu):
            return mu.value + read(self) * jax.random.normal(key, mu.value.shape)

    return Known


def test_a_fit_follows_a_changed_setting_and_an_earlier_fit_refuses_it(table):
    family = known_error(lambda self: self.scale)
    model = fb.Model("y ~ known(); prior Intercept ~ flat", table)
    before = model.fit(seed=1, quiet=True)
    family.scale = 10.0
    after = model.fit(seed=1, quiet=True)
    for fit, scale in ((before, 1), (after, 10)):
        assert fit.draws("Intercept").std() == pytest.approx(scale / np.sqrt(60), rel=0.1)
    with pytest.raises(fb.UsageError, match="`known` has changed since"):
        before.log_likelihood()
    known_error(lambda _: 1.0)
    expected = stats.norm.logpdf(table["y"], float(before.draws("Intercept")[0, 0]))
    np.testing.assert_allclose(one_draw(before.log_likelihood()), expected)


@pytest.mark.parametrize(
    "read",
    [
        lambda _: SETTINGS["scales"][0],
        lambda _: jnp.median(SETTINGS["scales"]),
        lambda _: jax.pure_callback(partial(float, SETTINGS["scales"][0]), np.float64(0)),
    ],
    ids=["a number", "a large array", "a callback"],
)
def test_scores_and_simulations_follow_whatever_a_family_reads(table, read):
    known_error(read)
    fit, drawn = pinned(fb.Model("y ~ known()", table), {"coef": [0.5]}), []
    for scale in (1.0, 3.0):
        SETTINGS["scales"] = np.full(2000, scale)
        expected = stats.norm.logpdf(table["y"], 0.5, scale)
        np.testing.assert_allclose(one_draw(fit.log_likelihood()), expected)
        drawn.append(fit.model.simulate({"Intercept": 0}, seed=1)["y"])
    np.testing.assert_allclose(drawn[1], 3 * drawn[0])


def test_a_model_of_our_own_families_is_not_traced_again(table, monkeypatch):
    model = fb.Model("y ~ x", table)
    before = model.simulate(seed=1)
    fb.register_family(Geometric)
    monkeypatch.delattr(jax, "jit")
    assert model.simulate(seed=1).equals(before)
