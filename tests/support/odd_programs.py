"""Seeded programs in the whole language, mostly wrong, and odd tables to bind them to."""

import datetime
import decimal
import re

import numpy as np
import pandas as pd

RULE = """rule mine(r, cue, gain=2) {
  param a in (0, 1); param t0 > 0; param start
  state Q[cue, option] = start; state n = 0
  choose 0.9 * softmax(Q[cue, option] / t0) + 0.1 / n_options
  let error = gain * r - Q[cue, choice]
  Q[cue, choice] += a * where(error > 0, error, 0); n = n + 1
}
"""

VALID = [
    "y ~ x * a + poly(z, 2) + (1 + x | g); sigma ~ b; prior coef ~ normal(0, 1)",
    "spend ~ hurdle(probit, lognormal) + x + mm(visits, var=2); any ~ . - x",
    "count | cens(won) + trunc(ub=20) + weights(z) ~ negbinomial() + offset(log(z)) + mo(rank)",
    "won | trials(n) ~ zero_inflated(logit, binomial) + s(x, by=b, k=5) + (1 | arm/g)",
    "cbind(won, n) ~ beta_binomial() + bs(x, df=4) + C(a, ref='mid'); prior phi = 3",
    "log(amount) | se(z) ~ student() + gp(x, z, k=10) + (x || gr(g, by=arm, dist=student))",
    "rank ~ adjacent(probit) + x + (1 | g); threshold ~ z; prior *.sd ~ exponential(1)",
    "a ~ categorical(ref='mid') + x + (1 | g); top ~ . + z",
    "y ~ x + (1 | i | g); z ~ (1 | i | g); y ~~ z; prior residual.cor ~ lkj(2)",
    "y ~ q1..q3 + x; prior q* ~ horseshoe(par_ratio=0.1); prior Intercept ~ flat",
    "y ~ mm(g, count, weights=[z, 1]) + mm(matrix=d1..d3, car=true)",
    "y ~ (1 | gr(g, var=1, series=arm, share=partial, order=sorted, stationary=false))",
    "y ~ mm(session, table=side, on=g, weights=w) + (1 | gr(g, var=1, levels=units, order=w))",
    "won ~ bernoulli() + pool(g, by=arm, dist=beta) + x; prior mu.spread ~ gamma(2, 0.1)",
    "pick ~ bandit(won, trial=trial, reset=b, options=3) + pool(arm/g); alpha ~ x",
    "pick ~ orl(amount, spend, subject=g, payscale=1) + (1 | g); prior decay.Intercept = 0",
    "won ~ go_nogo(y, a) + pool(g, cor=false)",
    RULE + "pick ~ mine(won, b) + pool(g, by=arm)",
    "f =~ gpcm(q1..q3, levels=[1, 2, 3, 4]) + twopl(d1, -d2) + continuous(y, lb=-9); f ~ x",
    "f =~ pcm(q1, q2) + graded(q3, dif=b); f ~ skew_normal() + (1 | g); prior f.delta = 0.5",
    "f =~ rating_scale(q1..q3); h =~ threepl(d1..d3) + nominal(a); y ~ f + f:x + h",
    "f =~ twopl(won, item=trial, person=g, items=[1, 2, -3]); f ~ normal(sd=1) + arm",
    "f =~ graded(q1, q2, q3); prior q1.threshold ~ normal(0, 2); prior *.slope ~ lognormal(0, 1)",
]

# `<name>` is a choice among that name's lines, which are parted by ` @ `.
GRAMMAR = {
    "program": "<response> @ <response>; <more> @ <response>\n<more>; <more> @ <learner> @ "
    "<learner>; <more> @ <trait> @ <trait>; <more> @ <trait>; f ~ <terms> @ <trait>; <trait2> @ "
    "<rule>\npick ~ mine(<number>, <factor>) + <pool> @ <trait>; <response> + f",
    "response": "y<add> ~ <real> + <terms> @ amount<add> ~ <positive> + <terms> @ <number> ~ <terms>"
    " @ count<add> ~ <counts> + <terms> @ spend<add> ~ hurdle(<link>, <positive>) + <terms> @ "
    "count<add> ~ zero_inflated(<link>, <counts>) + <terms> @ <factor><add> ~ <categories> + "
    "<terms> @ won | trials(<number>) ~ binomial(<link>) + <terms> @ won ~ bernoulli() + <pool>",
    "add": " @  @  @  @  | <addition> @  | <addition> + <addition>",
    "addition": "weights(<number>) @ weights(z, scale=<flag>) @ se(<number>) @ cens(<number>) @ "
    "cens(<k>, <number>) @ trunc(lb=<k>) @ trunc(lb=<number>, ub=<number>) @ trials(<number>)",
    "real": "gaussian() @ gaussian(<link>) @ student() @ skew_normal() @ exgaussian()",
    "positive": "lognormal() @ gamma() @ gamma(<link>) @ weibull() @ exponential() @ beta()",
    "counts": "poisson() @ poisson(<link>) @ negbinomial()",
    "categories": "cumulative() @ adjacent(<link>) @ sequential(levels=<levels>) @ categorical() "
    "@ categorical(ref=<level>) @ bernoulli()",
    "link": "logit @ logit @ probit @ cloglog @ log @ identity @ inverse @ sqrt",
    "terms": "<term> @ <term> @ <term> + <terms> @ 1 @ 0 + <terms> @ <terms> - <term>",
    "term": "<plain> @ <plain> @ <plain> @ <group> @ <group> @ <curve> @ <pool> @ offset(<number>)",
    "plain": "<number> @ <number> @ <factor> @ <factor> @ <plain>:<plain> @ <plain> * <plain> @ "
    "<factor>/<plain> @ (<plain> + <plain>)^<k> @ poly(<number>, <k>) @ bs(<number>, df=<k>) @ "
    "bs(x, knots=[<k>, <k>], degree=<k>) @ C(<factor>, ref=<level>) @ <range> @ 1",
    "number": "x @ x @ z @ z @ n @ won @ count @ amount @ <column> @ <function>(<number>) @ "
    "I(<number> <operator> <number>) @ I(<number> <operator> <k>) @ I(<factor> == <level>)",
    "function": "log @ exp @ sqrt @ abs @ scale @ center @ log1p",
    "operator": "+ @ - @ * @ / @ ^ @ > @ ==",
    "factor": "a @ b @ g @ g @ arm @ rank @ <column> @ C(<column>)",
    "curve": "s(<number>) @ s(<number>, k=<k>, by=<plain>) @ gp(<number>, k=10) @ mo(<factor>) @ "
    "gp(<number>, <number>, k=10, by=<factor>) @ mo(<number>)",
    "group": "(<plain> | <grouping>) @ (1 | <grouping>) @ (0 + <plain> || <grouping>) @ <mm> @ "
    "(<plain> | i | <grouping>)",
    "grouping": "g @ <factor> @ <factor>:<factor> @ <factor>/<factor> @ gr(<factor><how>) @ <mm>",
    "mm": "mm(visits<how>) @ mm(<column>, weights=<column>) @ mm(matrix=<range><how>) @ "
    "mm(<factor>, <factor>, weights=[<number>, <k>]<how>) @ mm(<column>, <column><how>) @ "
    "mm(session, table=side, on=<factor><how>) @ mm(<column><how>)",
    "how": " @ , var=<k><how> @ , var=1<how> @ , car=true<how> @ , var=1, stationary=<flag><how> @ "
    ", by=<factor> @ , dist=student @ , series=<factor>, share=<share> @ , order=<column> @ "
    ", levels=units<how>",
    "share": "all @ none @ partial",
    "pool": "pool(g) @ pool(<factor>, by=<factor>) @ pool(<factor>/<factor>) @ "
    "pool(g, by=arm, dist=beta) @ pool(<factor>, cor=<flag>)",
    "learner": "<choice> ~ <call> + <pool> @ <choice> ~ <call> + <pool> + <terms> @ "
    "<choice> ~ <call> @ <choice><add> ~ <call> + <terms>",
    "choice": "pick @ pick @ won @ <factor>",
    "call": "bandit(<number><trials>) @ kalman(<number><trials>) @ fictitious(<number><trials>) @ "
    "go_nogo(<number>, <factor><trials>) @ pvl_delta(<number>, <number>, payscale=<k><trials>)",
    "trials": " @  @ , trial=<column> @ , trial=trial, subject=g<trials> @ , reset=<factor> @ "
    ", options=<k> @ , options=<levels> @ , reset=[<factor>, <factor>]",
    "rule": "rule mine(r, cue) { param a <bound>; param c; state V[<axes>] = <start>; "
    "state m = <start>; choose <chances>; <step>; <step> }",
    "bound": " @ in (0, 1) @ in (<k>, <k>) @ > <k> @ < <k>",
    "axes": "option @ option @ option @ cue @ cue, option @ option, cue @ r",
    "start": "0 @ 0 @ c @ <k> @ <value>",
    "chances": "softmax(a * V + c * m) @ softmax(a * V + c * <value>) @ bernoulli(<value>) @ <value>",
    "step": "V[choice] += <value> @ V *= <value> @ m = <value> @ let e = <value> @ "
    "V[<value>] -= a @ V[cue, choice] /= <value> @ m += r * a",
    "value": "a @ c @ r @ m @ V @ t @ cue @ option @ choice @ n_options @ <k> @ V[choice] @ "
    "V[<level>] @ (<value> <operator> <value>) @ <function>(<value>) @ sum(<value>) @ "
    "max(<value>, <value>) @ where(<value>, <value>, <value>) @ (option == <level>) @ -<value>",
    "trait": "f =~ <items> @ f =~ <items> + <items> @ f =~ pcm(q1..q3) + <items> @ "
    "f =~ <type>(<column>, item=<factor>, person=<factor>) @ "
    "f =~ <type>(pick, item=trial, person=g<item>)",
    "trait2": "h =~ <items> @ h =~ twopl(d1..d3); h ~ <terms>",
    "items": "<type>(<range><item>) @ <type>(<column>, -<column><item>) @ <type>(-(<range>)) @ "
    "twopl(d1..d3<item>) @ continuous(<number>) @ continuous(<number>, lb=<k>, ub=<k>) @ "
    "continuous(<number>, slope=<k><item>)",
    "type": "rasch @ twopl @ threepl @ pcm @ gpcm @ rating_scale @ graded @ graded @ nominal",
    "item": " @  @ , dif=<factor> @ , levels=<levels> @ , items=<levels>",
    "range": "q1..q3 @ q1..q3 @ d1..d3 @ <column>..<column>",
    "more": "<part> ~ <terms> @ <part> ~ . - <term> @ prior <label> ~ <law> @ <response> @ "
    "prior <label> ~ <law> @ prior <label> = <k> @ z ~ <terms>; y ~~ z @ <column> ~~ <column>",
    "part": "sigma @ mu @ any @ amount @ zero @ shape @ nu @ threshold @ alpha @ tau @ f @ y.sigma",
    "label": "coef @ Intercept @ x @ sigma @ * @ *.sd @ *.cor @ *.cov @ *.threshold @ threshold @ "
    "*.slope @ *.simplex @ *.lengthscale @ *.spread @ *.median @ *.mean @ *.ar @ *.rho @ f.sd @ "
    "*.difficulty @ g.sd[Intercept] @ *.Intercept @ shape @ *.guess @ *.persistence @ *.effect",
    "law": "flat @ normal(<k>, <k>) @ normal(0, 1) @ student_t(<k>, <k>, <k>) @ cauchy(<k>, <k>) @ "
    "lognormal(<k>, <k>) @ exponential(<k>) @ gamma(<k>, <k>) @ inv_gamma(<k>, <k>) @ "
    "beta(<k>, <k>) @ uniform(<k>, <k>) @ lkj(<k>) @ inv_wishart(<k>) @ dirichlet(<k>) @ "
    "horseshoe @ horseshoe(df=<k>, par_ratio=<k>) @ logistic(<k>, <k>)",
    "levels": "[1, 2, 3, 4] @ [0, 1] @ [lo, mid, top] @ [<level>, <level>] @ [<k>] @ <k>",
    "level": "'lo' @ 'p' @ mid @ '1' @ <k> @ ''",
    "k": "1 @ 1 @ 2 @ 2 @ 3 @ 5 @ 0 @ -1 @ 0.5 @ 1e999 @ 1e300 @ 1e-300 @ 1e12 @ -inf",
    "flag": "true @ FALSE @ <k>",
    "column": "y @ amount @ spend @ count @ won @ x @ z @ a @ b @ g @ arm @ visits @ n @ rank @ "
    "pick @ trial @ q1 @ q3 @ d1 @ d3",
}
_TOKEN = re.compile(r"[\w.]+|'[^']*'|[=~<>!+*/-]=|=~|~~|\|\||\s+|.")
_TOKENS = sorted({*_TOKEN.findall(" ".join(VALID)), *'`"#\\%$é\0', "1e999", "0", ".", "[]"})


def generated(random, start="<program>"):
    return re.sub(
        r"<(\w+)>",
        lambda found: generated(random, random.choice(GRAMMAR[found[1]].split(" @ "))),
        start,
    )


def mutated(random):
    """A valid program with a token or two changed, mostly for something that could stand there."""
    tokens = _TOKEN.findall(random.choice(VALID))
    for _ in range(random.choice([1, 1, 2])):
        at = random.choice([at for at, token in enumerate(tokens) if token.strip()])
        if re.match(r"\w", tokens[at]) and random.random() < 0.7:
            kinds = ["<k>", "<column>", "<column>", "<number>", "<level>", "<term>", "<levels>"]
            tokens[at] = generated(
                random, "<k>" if tokens[at][0].isdigit() else random.choice(kinds)
            )
        else:
            tokens[at : at + random.randrange(3)] = random.sample(_TOKENS, random.randrange(3))
    return "".join(tokens)


def ordinary_tables(n=60):
    """The data, and the further tables by name."""
    rng, row = np.random.default_rng(0), np.arange(n)
    x, amount = rng.normal(size=n), rng.lognormal(size=n)
    columns = {
        "y": x + rng.normal(size=n),
        "amount": amount,
        "spend": amount * (row % 3 > 0),
        "count": rng.poisson(1.5, n),
        "won": rng.integers(0, 2, n),
        "x": x,
        "z": rng.uniform(1, 3, n),
        "a": np.array(["lo", "mid", "top"])[row % 3],
        "b": np.array(["p", "q"])[row // 3 % 2],
        "g": row // 6 + 1,
        "arm": np.where(row < n / 2, "left", "right"),
        "visits": [f"{s};{s + 1};{s + 2}" for s in row % 8 + 1],
        "n": rng.integers(3, 9, n),
        "rank": pd.Categorical.from_codes(rng.integers(0, 3, n), ["no", "some", "all"], True),
        "pick": rng.integers(1, 4, n),
        "trial": row % 6 + 1,
        **{f"q{at}": 1 + np.digitize(x + rng.normal(size=n), [-1, 0, 1]) for at in (1, 2, 3)},
        **{f"d{at}": (x + rng.normal(size=n) > 0).astype(int) for at in (1, 2, 3)},
    }
    side = pd.DataFrame({"g": row[:30] // 3 + 1, "session": row[:30] % 7, "w": 0.5})
    units = pd.DataFrame({"g": row[:12] + 1, "w": row[:12] / 2, "arm": ["left", "right"] * 6})
    return pd.DataFrame(columns), {"side": side, "units": units}


def _with_one(cell):
    return lambda column: column.astype(object).where(np.arange(len(column)) != 1, cell)


def _numbered(make):
    return lambda column: [make(int(code)) for code in pd.factorize(column)[0]]


ODD_COLUMNS = [
    *map(_with_one, [None, np.inf, -np.inf, "oops", "", -1, 0.5, 1e308, 10**30, 10**400, True]),
    *map(_with_one, [pd.NaT, b"x", 1j, "²", "٣", "1e999", "9" * 5000]),
    *(lambda column, cell=cell: [cell] * len(column) for cell in (0, 1, 7.5, "a", None, np.nan)),
    *(_numbered(lambda code, unit=unit: code * unit) for unit in (1e-9, 1e9, 1e-300, 1e300, -1)),
    *map(_numbered, [str, bool, complex, decimal.Decimal, np.float16, np.uint8, bytes]),
    _numbered(lambda code: [code, 1]),
    _numbered(lambda code: (code, "a")),
    _numbered(lambda code: {"a": code}),
    _numbered(lambda code: 2**62 + code),
    _numbered(lambda code: f"[{code}|`:, *"),
    _numbered(lambda code: pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(days=code)),
    _numbered(lambda code: datetime.date(2024, 1, 1) + datetime.timedelta(code)),
    _numbered(lambda code: datetime.time(0, code % 60)),
    _numbered(lambda code: pd.Timedelta(days=code)),
    _numbered(lambda code: pd.Period("2024-01", "M") + code),
    _numbered(lambda code: pd.Interval(code, code + 1)),
    lambda column: column.astype("category"),
    lambda column: column.astype("category").cat.as_ordered().cat.add_categories(["unused"]),
    lambda column: column.astype("category").where(np.zeros(len(column), bool)),
    lambda column: column.convert_dtypes().mask(np.arange(len(column)) % 4 == 0),
    lambda column: column.convert_dtypes(dtype_backend="pyarrow").shift(1),
    lambda column: column.mask(np.arange(len(column)) > 0),
    lambda column: column.mask(np.arange(len(column)) < len(column) / 2),
    lambda column: pd.arrays.SparseArray(pd.factorize(column)[0]),
    lambda column: np.arange(len(column)),
]
ODD_SHAPES = [
    *(lambda frame, rows=rows: frame.head(rows) for rows in (0, 1, 2, 3, 7)),
    lambda frame: frame.iloc[[0] * 9],
    lambda frame: frame.iloc[::-1],
    lambda frame: frame.set_axis(["same"] * len(frame)),
    lambda frame: frame.set_axis([np.nan] * len(frame)),
    lambda frame: frame.set_index("g", drop=False),
    lambda frame: frame.set_index(["g", "w" if "w" in frame else "a"], drop=False),
    lambda frame: frame.set_axis(pd.date_range("2024-01-01", periods=len(frame))),
    lambda frame: frame.astype(object),
    lambda frame: frame.astype(str),
    lambda frame: frame.rename(columns=str.upper),
    lambda frame: pd.concat([frame, frame.iloc[:, -2:]], axis="columns"),
]


def odd(random, frame, program):
    """The frame in an odd shape, or with something odd in a column that the program uses."""
    used = [name for name in frame if re.search(rf"\b{name}\b", program)]
    if not used or random.random() < 0.2:
        return random.choice(ODD_SHAPES)(frame)
    name = random.choice(used)
    values = random.choice(ODD_COLUMNS)(frame[name])
    return frame.assign(**{name: values})


def case(random, data, tables):
    """A program, its data and its further tables."""
    kind = random.random()
    if kind < 0.6:
        return (generated if kind < 0.35 else mutated)(random), data, tables
    program = random.choice(VALID) if kind < 0.85 else generated(random)
    if "table=" in program and random.random() < 0.5:
        return program, data, {name: odd(random, each, program) for name, each in tables.items()}
    return program, odd(random, data, program), tables
