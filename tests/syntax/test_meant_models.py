"""Formulas and advice that could pass for one model and mean another."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import labels
from invented import invented
from scipy import stats

import formulaic_bayes as fb
from formulaic_bayes import conventions
from formulaic_bayes.errors import suggest

HURDLE = "spend ~ hurdle(logit, gamma)"


def refusal(formula, table):
    with pytest.raises(fb.Error) as caught:
        fb.Model(formula, table)
    return caught.value


def offered(error):
    return re.findall("`([^`]+)`", error.remedy)


def pointwise(fit):
    return fit.log_likelihood().to_numpy()[0, 0]


def drawn(fit, label):
    return fit.draws(label).to_numpy()[0, 0]


@pytest.mark.parametrize(
    ("formula", "marked"),
    [
        ("y ~ x - z", "z"),
        ("y ~ x * a - x:b", "x:b"),
        ("y ~ x * a - x * aa", "aa"),
        ("y ~ x + z - (x + zz)", "zz"),
        ("y ~ x + (z - x)", "x"),
        ("y ~ log(z) - z", "z"),
        ("y ~ (x - z | g)", "z"),
        ("y ~ (x | g) - (1 | g)", "(1 | g)"),
        ("y ~ x; sigma ~ . - x", "x"),
        (f"{HURDLE} + x; any ~ -z", "z"),
        ("a ~ categorical() + x; mu ~ . - z", "z"),
        ("won ~ bernoulli() + pool(g, by=arm); mu ~ . - pool(g)", "pool(g)"),
        ("t =~ continuous(x, y, z); t ~ a - b", "b"),
    ],
)
def test_removing_what_is_not_there_is_refused_except_in_old_fits(formula, marked, table):
    error = refusal(formula, table)
    assert "to remove" in error.cause and error.span.text == marked
    with conventions.only([]):
        assert labels(fb.Model(formula, table))


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ 0 + x - 1", "y ~ 0 + x"),
        ("y ~ x + a + b - a * b", "y ~ x"),
        ("y ~ x + won - x..a", "y ~ won"),
        (f"{HURDLE} + offset(z); any ~ . - offset(z)", f"{HURDLE} + offset(z)"),
        ("a ~ categorical() + x; top ~ . - x; mu ~ . - x", "a ~ categorical()"),
        (f"{HURDLE} + x + z; any ~ x * z", f"{HURDLE} + x + z; any ~ x:z"),
        ("y ~ x; sigma ~ 1; sigma ~ x; sigma ~ x + z", "y ~ x; sigma ~ x + z"),
    ],
)
def test_statements_that_can_mean_only_one_thing_are_accepted(formula, plain, table):
    assert labels(fb.Model(formula, table)) == labels(fb.Model(plain, table))


@pytest.mark.parametrize(
    ("right", "left"), [("1", []), ("x", ["any.x"]), ("x + won", ["any.x", "any.won"])]
)
def test_a_part_statement_that_reads_as_a_whole_list_of_terms_is_refused(right, left, table):
    main = f"{HURDLE} + x + z + (1 | g)"
    dropping = offered(refusal(f"{main}; any ~ {right}", table))[0]
    found = labels(fb.Model(f"{main}; {dropping}", table))
    assert [each for each in found if "any." in each] == ["any.Intercept", *left]


def test_an_update_must_find_what_it_removes(table):
    model = fb.Model("count ~ poisson() + x + z", table)
    with pytest.raises(fb.FormulaError, match="no term `zz`"):
        model.update(". ~ . - zz")
    changed = model.update(". ~ . - poisson() + negbinomial()").update(". ~ . - z")
    assert labels(changed) == ["Intercept", "x", "shape"]


@pytest.mark.parametrize(
    ("name", "known", "meant"),
    [
        ("median", ["mean", "response"], None),
        ("log", ["logit", "probit"], None),
        ("loglog", ["cloglog", "logit"], None),
        ("wiener", ["center"], None),
        ("sd", ["se", "cens"], None),
        ("bdi_6", ["bdi_0", "cbt"], None),
        ("untreated", ["treated"], None),
        ("meen", ["mean", "median"], "mean"),
        ("porbit", ["logit", "probit"], "probit"),
        ("BloodPresure", ["blood_pressure"], "blood_pressure"),
        ("bdi6", ["bdi_0", "bdi_6"], "bdi_6"),
    ],
)
def test_only_a_slip_earns_a_suggestion(name, known, meant):
    listed = f"The names are: {', '.join(known)}."
    assert suggest(name, known, "names") == (f"Did you mean `{meant}`?" if meant else listed)


def test_a_long_list_starts_with_the_likest_names():
    known = [*(f"item{n}" for n in range(50)), "treatment"]
    assert suggest("treat", known, "names").startswith("The names are: treatment, ")


@pytest.fixture
def lives():
    rng = np.random.default_rng(0)
    time = rng.exponential(2, 60)
    return pd.DataFrame({"time": np.minimum(time, 1.5), "seen": (time < 1.5).astype(int)})


@pytest.mark.parametrize(
    ("written", "shift"),
    [
        ("1 - status", 1),
        ("I(-v + 1)", 1),
        ("status - 1", 1),
        ("status", 1),
        ("status", 0),
        ("event", 0),
        ("-died", 0),
        ("died - 1", 0),
        ("DEATH_EVENT", 0),
        ("arrest", 0),
    ],
)
def test_deaths_are_not_censored_and_the_remedy_censors_the_survivors(written, shift, lives):
    name = re.search("[A-Za-z_]+(?![(\\w])", written)[0]
    table = lives.assign(**{name: lives.seen + shift})
    if name != "arrest":  # Only there must the times give it away.
        table["time"] += np.linspace(0, 0.1, 60)
    remedy = offered(refusal(f"time | cens({written}) ~ exponential()", table))[0]
    fit = invented(f"time | {remedy} ~ exponential()", table)
    law = stats.expon(scale=np.exp(drawn(fit, "Intercept")))
    expected = np.where(lives.seen, law.logpdf(table.time), law.logsf(table.time))
    np.testing.assert_allclose(pointwise(fit), expected)


@pytest.mark.parametrize(
    ("written", "column", "codes"),
    [
        ("1 - event", [1, 0], [0, 1]),
        ("2 - status", [2, 1], [0, 1]),
        ("died == 1", [0, 1], [0, 1]),
        ("-(status == 2)", [1, 2], [0, -1]),
        ("status", ["none", "right"], [0, 1]),
        ("status", [-1, 0, 1], [-1, 0, 1]),
        ("no_event", [0, 1], [0, 1]),
        ("cens_status", [0, 1], [0, 1]),
        ("1 - censor", [1, 0], [0, 1]),
        ("detected - 1", [1, 0], [0, -1]),
        ("-below", [0, 1], [0, -1]),
        ("studied", [0, 1], [0, 1]),
    ],
)
def test_censoring_that_says_what_it_means_is_accepted(written, column, codes):
    name = re.search("[a-z_]+", written)[0]
    table = pd.DataFrame({"y": np.arange(1.0, 7), name: np.resize(column, 6)})
    fit = invented(f"y | cens({written}) ~ 1", table)
    law, code = stats.norm(drawn(fit, "Intercept"), drawn(fit, "sigma")), np.resize(codes, 6)
    by_code = [law.logcdf(table.y), law.logpdf(table.y), law.logsf(table.y)]
    np.testing.assert_allclose(pointwise(fit), np.choose(code + 1, by_code))


def test_the_advice_on_lmers_weights_divides_the_variance(table):
    with pytest.raises(fb.UsageError) as caught:
        fb.Model("y ~ 1", table, weights="w")
    (statement,) = (each for each in offered(caught.value) if each.startswith("sigma"))
    fit = invented(f"y ~ 1; {statement}", table.assign(w=table.z))
    sd = np.exp(drawn(fit, "sigma.Intercept")) / np.sqrt(table.z)
    np.testing.assert_allclose(
        pointwise(fit), stats.norm(drawn(fit, "Intercept"), sd).logpdf(table.y)
    )


@pytest.mark.parametrize("family", ["hurdle_poisson", "zero_inflated_negativebinomial"])
def test_the_advice_on_zeros_holds_their_share_constant(family, table):
    ours, _, constant = offered(refusal(f"count ~ {family}() + x", table))
    found = labels(fb.Model(f"count ~ {ours} + x; {constant}", table))
    assert [each for each in found if each.endswith(".x")] == ["amount.x"]


@pytest.mark.parametrize(
    ("family", "remedy"),
    [
        ("Gamma()", "Write `gamma(inverse)`."),
        ("Gamma(link='log')", "Write `gamma(log)`."),
        ("acat('probit')", "Write `adjacent(probit)`."),
        ("sratio(cloglog)", "Write `sequential(cloglog)`."),
        ("cratio(probit)", "Write `sequential(probit)`."),
        ("cratio(cloglog)", "It has no counterpart"),
        ("sratio(sqrt)", "no sqrt link"),
        ("negative.binomial(2)", "Write `negbinomial()`, and add `prior shape = 2`."),
        ("hurdle_gamma(link=inverse)", "`hurdle(logit, gamma(inverse))`"),
        ("hurdle_cumulative()", "`I(y == 0) ~ bernoulli()`"),
        ("quasipoisson()", "another model"),
        ("wiener()", "no counterpart"),
    ],
)
def test_advice_on_a_family_keeps_its_link_or_says_that_it_cannot(family, remedy, table):
    assert remedy in refusal(f"count ~ {family} + x", table).remedy


@pytest.mark.parametrize("change", [". ~ . - x - z", ". ~ 1"])
def test_an_update_drops_earlier_removals_that_it_makes_needless(change, table):
    model = fb.Model(f"{HURDLE} + x + z; any ~ . - x + won - z", table)
    assert labels(model.update(change)) == labels(fb.Model(f"{HURDLE}; any ~ won", table))


@pytest.mark.parametrize(
    ("term", "law"),
    [
        ("(1 | g)", "normal"),
        ("(x | g)", "normal, correlated within a level"),
        ("(x || g)", "normal, uncorrelated within a level"),
    ],
)
def test_the_printed_model_says_whether_effects_are_correlated(term, law, table):
    assert f"] ~ {law}\n" in str(fb.Model(f"y ~ {term}", table))


@pytest.mark.parametrize(
    "formula",
    [
        "won ~ bernoulli() + pool(g, dist=beta)",
        "t =~ threepl(won) + nominal(a) + graded(count) + gpcm(g) + continuous(y)",
    ],
)
def test_a_model_and_a_fit_print_in_any_code_page(formula, table):
    fit = invented(formula, table)
    assert f"{fit.model}{fit}".isascii()


def test_a_sum_of_responses_must_say_which_model_it_means(table):
    summed, apart, linked = offered(refusal("y + z ~ x", table))
    bound = fb.Model(summed, table).bound
    np.testing.assert_allclose(bound.responses[0].outcome(bound.table), table.y + table.z)
    assert {"y.x", "z.x"} <= set(labels(fb.Model(f"{apart}; {linked}", table)))
    for plain in ("y - z ~ x", "y + 1 ~ x", "y/2 + z/2 ~ x", "log(z + z) ~ x"):
        assert "x" in labels(fb.Model(plain, table))
    with conventions.only([]):
        assert "x" in labels(fb.Model("y + z ~ x", table))
