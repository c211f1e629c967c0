"""Each of several responses keeps its own rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import flat, priors
from invented import invented
from scipy import stats

import formulaic_bayes as fb

pytestmark = pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
STATEMENTS = {
    "y": "y ~ scale(x) + a + s(z, k=5) + (x | g)",
    "count": "count ~ poisson() + poly(z, 2) + b + mm(visits)",
    "amount": "amount | weights(z) + cens(won) ~ lognormal() + scale(x) + pool(g)",
}


@pytest.fixture
def gappy(table):
    """`y` is lost for a whole level and a whole group, and predictors have gaps too."""
    table.loc[(table["a"] == "top") | (table["g"] == 3), "y"] = np.nan
    table.loc[[0, 1, 2, 40], ["x", "g"]] = np.nan
    table.loc[[2, 7, 8, 9], ["b", "visits"]] = None
    table.loc[[9, 30], "amount"] = np.nan
    return table


def test_each_response_has_the_data_and_priors_that_it_has_alone(gappy):
    together = fb.Model("; ".join(STATEMENTS.values()), gappy)
    assert list(together.bound.table.frame.index) == [at for at in range(60) if at != 2]
    found = [prior.arguments for prior in priors(together).values()]
    for response in together.bound.responses:
        alone = fb.Model(STATEMENTS[response.name], gappy)
        assert together.bound.rows[response.used].tolist() == alone.bound.rows.tolist()
        for label, prior in priors(alone).items():
            assert pytest.approx(prior.arguments) in found, label


def test_results_are_for_a_responses_own_rows(gappy):
    fit = invented("; ".join(STATEMENTS.values()), gappy)
    rows = gappy.dropna(subset=["count", "z", "b", "visits"])
    mean = fit.predict(response="count")
    assert list(mean["row"]) == list(rows.index)
    only_its_columns = fit.predict(rows[["z", "b", "visits"]], response="count")
    assert only_its_columns.values == pytest.approx(mean.values)
    expected = stats.poisson(mean.values).logpmf(rows["count"])
    assert fit.log_likelihood(response="count").values == pytest.approx(expected)
    each = [fit.log_likelihood(response=name).sum("unit").values for name in STATEMENTS]
    joint = fit.idata["log_likelihood"]["joint"].sum("unit").values
    assert joint == pytest.approx(sum(each))
    assert (
        fit.idata["observed_data"]["y"].isnull().sum()
        == gappy.drop(2)[["y", "x"]].isna().any(axis=1).sum()
    )
    assert np.isfinite(fit.effect("a", response="y")["mean"]).all()


def test_simulated_responses_keep_their_gaps(gappy):
    model = fb.Model("y ~ x + a + (1 | g); count ~ poisson() + b; won ~ bernoulli() + y", gappy)
    simulated = model.simulate({"*.Intercept": 0, "count.b": 0.1}, seed=1)
    for response in model.bound.responses:
        is_given = response.name == "y" and gappy["y"].notna()[simulated.index]
        assert np.array_equal(simulated[response.name].notna(), response.used | is_given)
    # Where `x` is missing, `won` is drawn from the observed `y`.
    assert simulated["y"][[0, 1, 40]].equals(gappy["y"][[0, 1, 40]])
    assert not np.isin(simulated["y"][model.bound.responses[0].used], gappy["y"]).any()


@pytest.mark.parametrize("fitted_with_gaps", [True, False])
def test_correlated_residuals_use_the_responses_that_a_row_has(fitted_with_gaps):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    table = whole.mask(rng.random((40, 3)) < 0.35).dropna(how="all")
    fit = invented(
        "a ~ 1; b ~ 1; c ~ 1; a + b + c ~~ a + b + c", table if fitted_with_gaps else whole
    )
    means, sds = (
        np.array([flat(fit, f"{name}.{quantity}")[0] for name in table])
        for quantity in ("Intercept", "sigma")
    )
    covariance = fit.sampled.values["residual.cor"].reshape(-1, 3, 3)[0] * np.outer(sds, sds)
    found = sum(
        fit.log_likelihood(table, response=name)[0, 0].to_series().reindex(table.index).fillna(0)
        for name in table
    )
    for label, row in table.iterrows():
        has = row.notna().to_numpy()
        law = stats.multivariate_normal(means[has], covariance[np.ix_(has, has)])
        assert found[label] == pytest.approx(law.logpdf(row[has]))


def test_dropout_at_random_leaves_a_later_mean_unbiased():
    """Anderson's (1957) estimate: the completers' regression, at everyone's mean first visit."""
    rng = np.random.default_rng(0)
    first = rng.normal(size=300)
    second = np.where(first > 0, 4 + 3 * first + rng.normal(size=300), np.nan)
    table = pd.DataFrame({"first": first, "second": second})
    fit = fb.fit("first ~ 1; second ~ 1; first ~~ second", table, seed=1, quiet=True)
    line = np.polyfit(first[first > 0], second[first > 0], 1)
    mean = flat(fit, "second.Intercept")
    assert mean.mean() == pytest.approx(np.polyval(line, first.mean()), abs=0.4 * mean.std())
    assert np.nanmean(second) > mean.mean() + 2


def test_a_gap_in_a_response_leaves_the_person_to_the_items():
    table = fb.questionnaire(40, seed=1)
    table.loc[table.index[:9], "vas"] = np.nan
    bound = fb.Model("t =~ gpcm(mobility, pain); vas ~ t", table).bound
    assert (len(bound.table), bound.responses[0].used.sum()) == (40, 31)


def test_the_warning_says_whose_rows_were_dropped(table):
    table.loc[:4, "y"] = np.nan
    with pytest.warns(fb.DataWarning, match=r"5 rows dropped from `y` .*\(y: 5\); 55 remain"):
        model = fb.Model("y ~ x; won ~ bernoulli() + x", table)
    assert "60 rows used" in str(model)
