"""Mistakes in a formula or its data: each error marks its place and says what to do."""

import numpy as np
import pandas as pd
import pytest

import formulaic_bayes as fb


@pytest.mark.parametrize(
    ("formula", "marked", "message"),
    [
        ("y ~ x + Visit", "Visit", "Did you mean `visits`"),
        ("spnd ~ x", "spnd", "Did you mean `spend`"),
        ("y ~ (1 | gg)", "gg", "Did you mean `g`"),
        ("y ~ lg(z)", "lg", "Did you mean `log`"),
        ("y ~ __import__('os')", "__import__", "no function"),
        ("count ~ poison() + x", "poison", "Did you mean `poisson`"),
        ("count ~ poisson + x", "poisson", r"Write `poisson\(\)`"),
        ("spend ~ hurdle_gamma()", "hurdle_gamma", r"hurdle\(logit, gamma\)"),
        ("won ~ bernoulli(probti)", "probti", "Did you mean `probit`"),
        ("spend ~ zero_inflated(logit, gamma)", "gamma", "cannot wrap"),
        ("spend ~ hurdle(logit, gamma); hu ~ x", "hu", "signs are the opposite"),
        ("spend ~ hurdle(logit, gamma); psi ~ x", "psi", "`any ~ ...`. Both are P"),
        (
            "spend ~ hurdle(logit, gamma); amount ~ x",
            "amount",
            r"spend.amount ~.*amount ~ gaussian\(\)",
        ),
        ("spend ~ lognormal()", "spend", r"positive numbers, but row \d+ .* has 0"),
        ("y ~ poisson()", "y", "whole numbers"),
        ("y ~ hurdle(logit, gamma)", "y", "zeros and positive numbers"),
        ("count ~ bernoulli()", "count", "0 and 1"),
        ("a ~ bernoulli()", "a", "has 3: lo, mid, top"),
        ("a ~ x", "a", "must hold numbers"),
        ("z ~ hurdle(logit, gamma)", "z", "no zeros"),
        ("I(0 * z) ~ hurdle(logit, gamma)", "I(0 * z)", "always zero"),
        ("y ~ log(x)", "log(x)", "finite number"),
        ("y ~ I(log(x) > 0)", "I(log(x) > 0)", "finite number"),
        ("y ~ x^2", "x^2", r"I\(x\^2\)"),
        ("y ~ 2 * x", "2", r"inside `I\(\)`"),
        ("y ~ x | g", "x | g", "its own brackets"),
        ("y ~ x + z + I(x - z)", "I(x - z)", "combination of `x`, `z`"),
        ("y ~ I(0 * x + 0.1)", "I(0 * x + 0.1)", "0.1 in every row"),
        ("y ~ C(a, ref='low')", "'low'", "Did you mean `lo`"),
        ("y | se(x) ~ 1", "x", "must be positive"),
        ("count | se(z) ~ poisson()", "se(z)", "does not take"),
        ("y ~ mm(visits, vars=2)", "vars=2", "Did you mean `var`"),
        ("y ~ mm(visits, var=1.5)", "1.5", "whole number"),
        ("y ~ mm(visits, var=1, car=true)", "true", "rival processes"),
        ("y ~ mm(g, table=t, on=g)", "t", "tables="),
        ("y ~ x:mm(visits)", "mm(visits)", "interaction"),
        ("y ~ s(x):a", "s(x)", "by=g"),
        ("y ~ (s(x) | g)", "s", "term of its own"),
        ("y ~ s(a)", "a", "to hold numbers"),
        ("y ~ s(won)", "won", "too few to bend"),
        ("y ~ s(g, k=11)", "11", "k=10"),
        ("y ~ s(x, z)", "z", r"gp\(x, z\)"),
        ("y ~ s(g, bs='re')", "bs='re'", r"\(1 \| g\)"),
        ("y ~ s(x, fx=TRUE)", "fx=TRUE", "smoothness is estimated"),
        ("y ~ s(x, by=poly(z, 2))", "poly(z, 2)", "cannot vary"),
        ("y ~ gp(x, k=20, c=5/4)", "c=5/4", "Remove it"),
        ("y ~ gp(x, z, g)", "g", "one input or two"),
        ("y ~ gp(x, k=100000)", "gp(x, k=100000)", "Too many"),
        ("y ~ gp(x, cov='matern32')", "'matern32'", "exp_quad"),
        ("y ~ mo(a)", "a", "ordered=True"),
        ("y ~ mo(x)", "x", "whole numbers"),
        ("y ~ mo(I(g * 1000))", "I(g * 1000)", "Too many"),
        ("y ~ mo(g); prior mo(g).simplex ~ dirichlet(1, 2)", "dirichlet(1, 2)", "each of 9 steps"),
        ("y ~ mo(g); prior coef ~ horseshoe", "horseshoe", r"prior mo\(g\) ~"),
        ("y ~ 1; z ~ 1; y ~~ x", "x", "is not one"),
        ("y ~ 1; y ~~ y", "y ~~ y", "to itself"),
        ("y ~ 1; count ~ poisson(); y ~~ count", "count", "Gaussian responses"),
        ("bf(y ~ x,\n sigma ~ x)", "bf", "y ~ x; sigma ~ x"),
        ("bf(y ~ a * exp(b * x), a + b ~ 1, nl=TRUE)", "nl", "no non-linear"),
        ("mvbind(y, z) ~ x", "mvbind", "several responses"),
        ("y ~ x + set_rescor(TRUE)", "set_rescor", "y1 ~~ y2"),
        ("count ~ x, family = poisson()", "family", r"y ~ poisson\(\) \+ x"),
        ("y ~ x\nset_prior('normal(0, 1)', class='b')", "set_prior", "prior coef ~"),
        ("y ~ x; prior(normal(0, 1), class=b)", "prior", "prior coef ~"),
        ("y ~ x; prior coef ~ horseshoe(autoscale=FALSE)", "autoscale=FALSE", "response's sd"),
        ("y ~ t2(x, z)", "t2", r"gp\(x, z\)"),
        ("y ~ me(x, z)", "me", "measurement error"),
        ("y ~ mi(x)", "mi", "not imputed"),
        ("y ~ cs(x)", "cs", "threshold ~ x"),
        ("y ~ ar(time=g, gr=a)", "ar", "var=1"),
        ("y ~ (1 + mmc(x, z) | mm(g, count))", "mmc", "x1/2"),
        ("y ~ (1 | gr(g, cov=A))", "cov=A", "known covariance"),
        ("y ~ a + b %in% a", "%", "write `a:b`"),
    ],
)
def test_a_mistake_is_marked_and_explained(formula, marked, message, table):
    with pytest.raises(fb.Error, match=message) as caught:
        fb.Model(formula, table)
    assert caught.value.span.text == marked
    assert caught.value.remedy


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, np.linspace(0, 1, 59)), "unknown"], "mostly numbers, but row 59 .* `unknown`"),
        (["0", "1"] * 29 + ["?", "1"], "mostly numbers, but row 58"),
        ([f"{n},5" for n in range(60)], "numbers written as text"),
        ([f"({n})" if n % 2 else str(n) for n in range(60)], r"as text, such as `\(1\)`"),
        ([f"{n} kg" if n % 2 else str(n) for n in range(60)], "mostly numbers, but row 1 "),
        (["Case", "control", "case "] * 20, "`Case` and `case`"),
        (["same"] * 60, "only the level"),
        ([np.inf, *range(59)], "finite number, but row 0"),
        (pd.date_range("2024-01-01", periods=60), "dates"),
        ([[1, 2]] * 60, r"mm\(\)"),
        ([None] * 60, "Every row"),
    ],
)
def test_a_column_that_is_not_what_it_seems_is_refused(column, message, table):
    with pytest.raises(fb.DataError, match=message):
        fb.Model("y ~ v", table.assign(v=column))


def test_an_error_in_a_file_names_its_line(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("y,x\n1,2\n\n-3,4\n2,5\n")
    with pytest.raises(fb.DataError, match="line 4 of the table has -3"):
        fb.Model("y ~ poisson() + x", path)


def test_one_row_or_one_group_is_refused(table):
    with pytest.raises(fb.DataError, match="spread cannot be estimated"):
        fb.Model("y ~ 1", table.head(1))
    with pytest.raises(fb.DataError, match="`g` has 1 level"):
        fb.Model("y ~ (1 | g)", table.head(6))


@pytest.mark.parametrize(
    "options", [{"draws": 0}, {"seed": -1}, {"chain": 2}, {"target_accept": 2}]
)
def test_a_bad_option_is_named(options, table):
    with pytest.raises(fb.UsageError, match=next(iter(options))):
        fb.fit("y ~ x", table, **options)


def test_another_packages_option_is_translated(table):
    with pytest.raises(fb.UsageError, match=r"y ~ poisson\(\) \+ x"):
        fb.fit("count ~ x", table, family="poisson")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("y ~ 0 + x + Intercept + a", "y ~ x + a"),
        ("y ~ (x | gr(g, cor=FALSE))", "y ~ (x || g)"),
        (
            "y ~ (1 | gr(g, id='i')); sigma ~ (1 | i | gr(g))",
            "y ~ (1 | i | g); sigma ~ (1 | i | g)",
        ),
        ("y ~ s(x, bs='cr')", "y ~ s(x)"),
    ],
)
def test_another_packages_spelling_gives_our_model(theirs, ours, table):
    assert str(fb.Model(theirs, table)) == str(fb.Model(ours, table))


def test_a_function_of_the_users_may_have_a_name_that_we_use(table):
    model = fb.Model("y ~ s(x) + me(z)", table, functions={"s": np.sin, "me": np.cos})
    np.testing.assert_allclose(model.arguments()["design"][:, 1], np.sin(table.x))
