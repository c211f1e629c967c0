"""Items that differ by group, persons with no answers, and codes for missing answers."""

import numpy as np
import pandas as pd
import pytest
from helpers import jacobian_discrepancies, labels
from invented import invented
from item_formulas import adjacent, answers, graded, log_integral, mixed_table, skewed
from scipy import special, stats
from set_values import fit_at, pick, value_of

import formulaic_bayes as fb
from formulaic_bayes.data.table import Table
from formulaic_bayes.terms.builder import Need

DIF = "t =~ graded(ga, gb) + graded(gc, dif=g)"
TRUTH = {"t.g[m]": -0.8, "t.sd.g[m]": np.log(0.4), "t.x": 0.3, "*.slope": 1.5}


def of_answers(fit, row):
    v, own = value_of(fit), int(row.g == "m")
    items = [(v(f"{x}.slope"), v(f"{x}.threshold"), getattr(row, x)) for x in ("ga", "gb")]
    items.append((v("gc.slope")[own], v("gc.threshold").reshape(2, -1)[own], row.gc))
    return lambda t: sum(pick(graded(t, slope, cuts), y) for slope, cuts, y in items)


@pytest.mark.parametrize("delta", [0, pytest.param(0.8, marks=pytest.mark.slow)])
def test_each_group_has_its_own_mean_and_sd(delta):
    table, grid = mixed_table(40), np.linspace(-8, 8, 4001)
    model = fb.Model(f"{DIF}; t ~ {'skew_' * bool(delta)}normal() + x", table)
    fit = fit_at(model, TRUTH | ({"t.delta": delta} if delta else {}))
    found, scores = fit.log_likelihood().values[0, 0], fit.scores()
    for row in table[:8].itertuples():
        mean, sd = (-0.8, 0.4) if row.g == "m" else (0, 1)
        population, given = skewed(mean + 0.3 * row.x, sd, delta), of_answers(fit, row)

        def log_joint(t, population=population, given=given):
            return population.logpdf(t) + given(t)

        assert found[row.Index] == pytest.approx(log_integral(log_joint), abs=1e-3)
        shares = special.softmax(log_joint(grid))
        moments = [shares @ grid, np.sqrt(np.cov(grid, aweights=shares, ddof=0))]
        assert scores.iloc[row.Index, :2].values == pytest.approx(moments, abs=1e-3)


@pytest.mark.slow
def test_a_groups_sd_holds_beside_a_second_trait():
    table = mixed_table(30)
    model = fb.Model(f"{DIF}; t ~ x; u =~ continuous(y, vas)", table.assign(vas=table["y"] ** 3))
    truth = {"traits.cor": 0.6, "y.difficulty": -1, "y.sigma": 0.8}
    fit = fit_at(model, TRUTH | truth)
    expected = []
    for row in table.itertuples():
        mean, sd = (-0.8 + 0.3 * row.x, 0.4) if row.g == "m" else (0.3 * row.x, 1)
        z, given = np.linspace(-8, 8, 801), of_answers(fit, row)
        # Given t, u is normal, and so is y.
        of_y = stats.norm.logpdf(row.y, 1.5 * (0.6 * z + 1), np.hypot(1.5 * 0.8, 0.8))
        expected.append(
            special.logsumexp(stats.norm.logpdf(z) + of_y + given(mean + sd * z), b=0.02)
        )
    errors = fit.log_likelihood(table.assign(vas=np.nan)).values[0, 0] - expected
    assert np.sqrt(np.mean(errors**2)) < 0.04


def test_sampled_scores_with_a_groups_sd_have_the_plain_density_times_a_jacobian():
    formula, table = "t =~ twopl(ba) + twopl(bb, dif=g); y ~ t", mixed_table(20)
    plain = fb.Model(formula, table, plan=False).emitted
    assert np.ptp(jacobian_discrepancies(fb.Model(formula, table), plain)) < 1e-7


@pytest.mark.parametrize(
    ("kind", "unused", "counted"),
    [("graded", 3, [0, 1]), ("graded", 1, [0, 1, 2]), ("gpcm", 1, [2]), ("pcm", 0, [1, 2])],
)
def test_dif_counts_the_thresholds_that_both_groups_inform(kind, unused, counted):
    table = mixed_table()
    table.loc[(table["g"] == "m") & (table["gb"] == unused), "gb"] = np.nan
    v = value_of(invented(f"t =~ graded(ga) + {kind}(gb, dif=g)", table))
    first, second = v("gb.threshold").reshape(2, 3)
    weights = []
    for k in counted:
        rows = (
            table.dropna(subset="gb") if kind == "graded" else table[table["gb"].isin([k, k + 1])]
        )
        weights.append(1 / (1 / pd.crosstab(rows["g"], rows["gb"] > k).values).sum())
    assert v("gb.dif[m]") == pytest.approx(np.average((second - first)[counted], weights=weights))


def test_dif_is_not_reported_for_a_group_with_one_answer():
    table = mixed_table()
    table.loc[table["g"] == "m", "bb"] = 0
    model = fb.Model("t =~ twopl(ba) + twopl(bb, bc, dif=g)", table)
    assert [each for each in labels(model) if ".dif[" in each] == ["bc.dif[m]"]
    assert "bb.dif[m] is not reported" in str(model)


def test_a_continuous_items_dif_is_taken_at_its_mean_answer():
    table = mixed_table()
    v = value_of(invented("t =~ graded(ga) + continuous(vas, dif=g)", table))
    first, second = v("vas.difficulty") + table["vas"].mean() / v("vas.slope")
    assert v("vas.dif[m]") == pytest.approx(second - first)


@pytest.fixture(scope="module")
def people():
    rows = np.arange(600)
    columns = {"age": 18 + rows % 50, "site": 1 + rows % 8, "year": 2019 + rows % 3}
    return mixed_table(600).assign(**columns, country=100 + 4 * (rows % 15))


@pytest.mark.parametrize(
    ("dif", "groups"),
    [("site", 8), ("year", 3), ("C(country)", 15), ("I(age > 42)", 2), ("C(g, ref=m)", 2)],
)
def test_groups_may_be_codes_or_made_in_the_formula(dif, groups, people):
    found = labels(fb.Model(f"t =~ pcm(pa) + pcm(pb, dif={dif})", people))
    assert sum(each.startswith("pb.dif[") for each in found) == groups - 1
    assert sum(each.startswith("t.sd.") for each in found) == groups - 1


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("dif=age)", r"dif=I\(age > 42.5\)"),
        ("dif=country)", r"dif=C\(country\)"),
        ("dif=site); t ~ site", r"write `C\(site\)`"),
        ("dif=year)", "Nobody whose `year` is `2019` answered an anchor"),
    ],
)
def test_groups_that_cannot_be_compared(rest, message, people):
    table = people.assign(pa=people["pa"].where(people["year"] > 2019))
    with pytest.raises(fb.DataError, match=message):
        fb.Model(f"t =~ pcm(pa) + pcm(pb, {rest}", table)


def test_persons_with_no_answers_have_no_likelihood_and_no_part_in_reliability():
    table = mixed_table(60)[1:].dropna(subset="pa").reset_index()
    model = fb.Model("t =~ pcm(pa, pb, pc)", table.reindex(range(100)))
    fit, grid = fit_at(model, {"t.sd": 1, "*.threshold": [-1, 1] * 3}), np.linspace(-7, 7, 1401)
    assert (fit.log_likelihood().values[..., len(table) :] == 0).all()
    chances = adjacent(grid, 1, [-1, 1])
    rows = table[["pa", "pb", "pc"]].values
    log_joint = [sum(pick(chances, y, 1) for y in row) - grid**2 / 2 for row in rows]
    shares = special.softmax(log_joint, axis=1)
    means = shares @ grid
    expected = means.var() / (means.var() + np.mean(shares @ grid**2 - means**2))
    assert fit.reliability()["t"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("code", [-99, 999])
@pytest.mark.parametrize(
    ("item", "meant"),
    [
        ("nominal(ga)", "nominal(ga, levels=[0, 1, 2, 3, {}])"),
        ("continuous(vas)", "continuous(I(vas))"),
        ("continuous(scale(vas))", "continuous(scale(I(vas)))"),
    ],
)
def test_a_code_for_no_answer_is_refused_unless_it_is_meant(item, meant, code):
    table = mixed_table()
    table.loc[5:20, ["ga", "vas"]] = code
    with pytest.raises(fb.DataError, match=f"`{code}` in 16 rows"):
        fb.Model(f"t =~ gpcm(pa, pb) + {item}", table)
    assert len(fb.Model(f"t =~ gpcm(pa, pb) + {meant.format(code)}", table).bound.responses) == 3


@pytest.mark.slow
def test_unequal_variances_are_not_dif():
    """No item differs. The figures are from mirt 1.45.1's `multipleGroup`, for graded items with
    `invariance=c("q0", "q1", "q2", "free_means", "free_var")`.
    """
    rng, g = np.random.default_rng(1), np.repeat([0, 1], 750)
    t = rng.normal(-0.5 * g, 1 + 0.6 * g)
    table = pd.DataFrame(
        {f"q{j}": answers(rng, graded(t, 2, [-1, 0, 1])) for j in range(6)} | {"g": g}
    )
    fit = fb.fit("t =~ graded(q0..q2) + graded(q3..q5, dif=g)", table, seed=1, quiet=True)
    found = fit.summary()["mean"]
    assert fit.verdict.healthy
    assert found["t.g[1]"] == pytest.approx(-0.524, abs=0.03)
    assert np.exp(found["t.sd.g[1]"]) == pytest.approx(2.725**0.5, abs=0.05)
    slopes = [1.948, 1.856, 1.897, 1.974, 1.949, 2.360, 2.071, 1.869, 2.031]
    assert found.filter(like=".slope").values == pytest.approx(slopes, abs=0.08)
    assert found.filter(like=".dif").values == pytest.approx([-0.053, 0.015, -0.145], abs=0.03)


def test_new_persons_cannot_answer_an_item_that_their_group_never_did():
    table = mixed_table(60)
    table["bc"] = table["bc"].mask(table["g"] == "f")
    bound = fb.Model("t =~ twopl(ba) + twopl(bb, bc, dif=g)", table).bound
    new = pd.DataFrame({"g": ["f", "m"], "ba": 1, "bb": 0, "bc": [np.nan, 1]})
    arrays = bound.encode(Table.read(new), tuple(Need))
    assert arrays["bb.column"].tolist() == [0, 1]
    assert arrays["bc.column"].tolist() == [2, 2]
    with pytest.raises(fb.DataError, match=r"`bc` needs a .* that answered it in the fit"):
        bound.encode(Table.read(new.assign(bc=1)), tuple(Need))
