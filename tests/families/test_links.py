"""Every registered link meets these tests."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes.families.links import LINKS, Link, Linked


@pytest.mark.parametrize("name", LINKS)
def test_a_links_functions_agree_with_one_another(name):
    link = LINKS[name]
    lower, upper = np.clip(link.bounds, -5, 5)
    values = lower + (upper - lower) * np.array([0.01, 0.3, 0.6, 0.99])
    eta = np.array([link.forward(each) for each in values])
    with jax.enable_x64(True):
        linked = Linked(name, eta)
        np.testing.assert_allclose(link.function(values), eta, rtol=1e-10)
        np.testing.assert_allclose(linked.value, values, rtol=1e-10)
        np.testing.assert_allclose(linked.log[2:], np.log(values[2:]), rtol=1e-10)
        if link.bounds == (0, 1):
            np.testing.assert_allclose(linked.log_complement, np.log1p(-values), rtol=1e-10)


@pytest.mark.parametrize("name", [x for x, link in LINKS.items() if link.bounds == (0, 1)])
def test_a_probabilitys_tails_and_their_gradients_are_finite(name):
    def both(eta):
        return Linked(name, eta).log + Linked(name, eta).log_complement

    with jax.enable_x64(True):
        assert np.isfinite([jax.value_and_grad(both)(eta) for eta in (-300.0, 0.0, 300.0)]).all()


def test_a_link_takes_its_unit_from_its_like_at_the_outcomes_level():
    cauchit = Link("c", lambda p, xp: xp.tan(np.pi * (p - 0.5)), None, bounds=(0, 1), like="logit")
    for p in (0.01, 0.5):
        slope = 1 / stats.cauchy.pdf(stats.cauchy.ppf(p))
        assert cauchit.typical(np.array([p])).unit == pytest.approx(slope * p * (1 - p), rel=1e-4)


def test_a_link_is_offered_wherever_its_like_is(table, monkeypatch):
    square = Link("square", lambda x, xp: x**2, lambda x: x**0.5, bounds=(0, np.inf), like="log")
    monkeypatch.setitem(LINKS, "square", square)
    assert "square(amount)" in str(fb.Model("spend ~ hurdle(logit, gamma(square)) + x", table))
    with pytest.raises(fb.FormulaError, match="logit"):
        fb.Model("won ~ bernoulli(square) + x", table)


def test_a_categorical_family_refuses_a_link_that_it_would_ignore(table, monkeypatch):
    monkeypatch.setitem(LINKS, "other", replace(LINKS["probit"], name="other", like="logit"))
    assert "other(" in str(fb.Model("won ~ bernoulli(other) + x", table))
    with pytest.raises(fb.FormulaError, match="cannot be `other`"):
        fb.Model("a ~ categorical(other) + x", table)
