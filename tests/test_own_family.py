"""Families that users register."""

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
