"""Figures, reports, averages, the command line and studies, on responses that are not plain."""

import numpy as np
import pandas as pd
import pytest
from family_laws import one_draw, pinned
from helpers import unsampled
from scipy import special

import formulaic_bayes as fb
from formulaic_bayes.cli import main
from formulaic_bayes.display.pages.methods import methods

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.FitWarning")
ORDINAL = 'grade ~ cumulative(levels=["lo", "mid", "hi"]) + x'
FORMULAS = [
    f"{ORDINAL} + mo(rank)",
    "grade ~ categorical() + x * b",
    "cbind(count, misses) ~ binomial() + x",
    "amount | cens(how, end) ~ weibull() + x",
    "count | weights(rank) ~ hurdle(logit, poisson) + x",
]


@pytest.fixture
def data(table):
    rng = np.random.default_rng(1)
    return table.assign(
        grade=rng.choice(["lo", "mid", "hi"], 60),
        rank=rng.integers(4, size=60),
        misses=rng.integers(1, 5, 60),
        how=rng.integers(-1, 3, 60),
        end=table.amount + 1,
    )


def made_up(formula, data):
    return unsampled(fb.Model(formula, data), draws=40)[0]


@pytest.mark.slow
@pytest.mark.parametrize("formula", FORMULAS)
def test_results_of_every_kind_can_be_had(formula, data, tmp_path):
    fit = made_up(formula, data)
    page = fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/svg") == 6
    for group in ("observed_data", "posterior_predictive", "log_likelihood"):
        (array,) = fit.idata[group].data_vars.values()
        assert array.sizes["unit"] == 60
        assert np.isfinite(array.values).all()
    mixed = fb.average([fit, fit])
    np.testing.assert_allclose(mixed.predict(), fit.predict())
    np.testing.assert_allclose(mixed.effect("x")["mean"], fit.effect("x")["mean"])


@pytest.mark.slow
@pytest.mark.parametrize("formula", FORMULAS)
def test_studies_and_calibrations_run(formula, data):
    model = fb.Model(f"{formula}; prior coef ~ normal(0, 0.3)", data)
    options = {"replications": 2, "seed": 1, "workers": 1, "method": "laplace", "chains": 1}
    truth = unsampled(model)[0].summary()["mean"]
    study = fb.study(model, truth=truth[~truth.index.str.contains("simplex")], **options)
    assert (study.fits["status"] != "failed").all()
    assert study.summary()["bias"].notna().all()
    if "weights" not in formula:
        assert (fb.calibrate(model, **options).fits["status"] != "failed").any()


def test_the_command_line_gives_a_row_its_categories_probabilities(data, tmp_path):
    model = fb.Model(ORDINAL, data)
    pinned(model, {"coef": [0.5], "threshold": [-1, 1]}).save(tmp_path / "fit.nc")
    data.assign(x=data.x.mask(data.index == 1)).to_csv(tmp_path / "new.csv")
    for table in ([], [str(tmp_path / "new.csv")]):
        main(["predict", str(tmp_path / "fit.nc"), *table, "--output", str(tmp_path / "out.csv")])
        found = pd.read_csv(tmp_path / "out.csv")
        expected = special.expit(0.5 * data.x - 1).mask((data.index == 1) & bool(table))
        np.testing.assert_allclose(found["P(hi).mean"], expected)


def test_fits_of_the_same_categories_compare_whatever_their_order(data):
    values = {"coef": [0.5], "threshold": [-1, 1]}
    logit = pinned(fb.Model(ORDINAL, data), values)
    probit = pinned(fb.Model(ORDINAL.replace("(levels", "(probit, levels"), data), values)
    free = pinned(fb.Model("grade ~ categorical()", data), {"lo.coef": [0], "mid.coef": [0]})
    mixed = fb.average([logit, free], [0, 1])
    np.testing.assert_allclose(mixed.predict(), 1 / 3)
    with pytest.raises(fb.UsageError, match="number the categories differently"):
        mixed.predict(kind="response")
    with pytest.raises(fb.UsageError, match="family, link or categories"):
        fb.average([logit, probit], [1, 1]).draws("x")


def test_an_ordinal_models_link_is_printed_and_reported(data):
    fit = pinned(fb.Model("rank ~ sequential(probit)", data), {"threshold": [-1, 0, 1]})
    assert "rank ~ sequential(mu, threshold), with the probit link" in str(fit.model)
    assert "the sequential family (probit link)" in methods(fit)


def test_probabilities_are_not_averaged_with_means(data):
    ordinal = pinned(fb.Model("rank ~ cumulative()", data), {"threshold": [-1, 0, 1]})
    counts = pinned(fb.Model("rank ~ poisson()", data), {"coef": [0]})
    with pytest.raises(fb.UsageError, match="each category's probability"):
        fb.average([ordinal, counts], [1, 1])


def test_a_weighted_row_counts_in_effects_as_that_many_rows(data):
    values = {"coef": [0.2, 0.7, -1]}
    weighted = pinned(fb.Model("won | weights(rank) ~ bernoulli() + x + b", data), values)
    repeated = data.loc[data.index.repeat(data["rank"])]
    p = [special.expit(0.2 + 0.7 * repeated.x + shift) for shift in (0, -1)]
    assert one_draw(weighted.effect("b").draws) == pytest.approx((p[1] - p[0]).mean())
    assert weighted.conditional_effects("b").attrs["held"]["x"] == pytest.approx(repeated.x.mean())


def test_a_check_of_intervals_shows_the_shares_at_their_ends(data):
    brackets = data.assign(y=np.floor(data.y), end=np.floor(data.y) + 1, how="interval")
    fit = pinned(fb.Model("y | cens(how, end) ~ 1", brackets), {"coef": [1], "sigma": 0.1})
    (axes,) = fit.plot_check().axes
    x, shares = axes.lines[-1].get_xydata().T
    np.testing.assert_allclose(shares, [(data.y <= each).mean() for each in x], atol=1e-6)
    assert axes.lines[-1].get_linestyle() == "None"
    assert axes.get_xlim()[1] >= brackets.end.max()


@pytest.mark.parametrize(
    ("formula", "holds"),
    [
        ("v ~ cumulative(levels=[2, 4, 8]) + x", lambda d: set(d.v) == {"2", "4", "8"}),
        ("v | trunc(lb=20, ub=20.5) ~ x", lambda d: d.v.between(20, 20.5).all()),
        ("v | trunc(lb=rank + 3) ~ poisson()", lambda d: (d.v >= d["rank"] + 3).all()),
        ("v | trials(rank) ~ binomial()", lambda d: (d.v <= d["rank"]).all()),
        ("v ~ 1; w ~ gaussian(); u ~ gaussian() + v + w", lambda d: not d.v.equals(d.w)),
    ],
)
def test_a_blueprints_stand_in_responses_suit_their_additions(formula, holds, data):
    assert holds(fb.Blueprint(formula, data).bound.table.frame)


def test_a_blueprint_drops_a_row_without_its_trials(data):
    with pytest.warns(fb.DataWarning):
        blueprint = fb.Blueprint("v | trials(n) ~ binomial()", data.assign(n=[None, *[3] * 59]))
    assert len(blueprint.bound.table) == 59


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda d: fb.Model("y ~ x", d, family="poisson"), "no option `family`"),
        (lambda d: fb.Model("y ~ x", d, chains=2), "Give it to `model.fit`"),
        (lambda d: fb.Model("y ~ x", d).fit(iter=2000), "`draws=` for the rest"),
        (lambda d: fb.Model("y ~ x", d).update(". ~ .", prior=1), "no option `prior`"),
        (lambda d: fb.Blueprint("v ~ x", d, family="poisson"), "no option `family`"),
        (lambda d: fb.Blueprint("v ~ categorical()", d), "categories of `v` are unknown"),
    ],
)
def test_mistakes(attempt, words, data):
    with pytest.raises(fb.UsageError, match=words):
        attempt(data)
