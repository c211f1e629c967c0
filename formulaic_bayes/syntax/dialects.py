"""What brms, lme4, mgcv and Bambi spell otherwise, or have and we lack."""

from __future__ import annotations

import re
from dataclasses import replace

from formulaic_bayes.errors import FormulaError, Span
from formulaic_bayes.syntax.arguments import FLAGS, unquoted, word
from formulaic_bayes.syntax.nodes import Call, Keyword
from formulaic_bayes.syntax.terms import Group

_FAMILY = (
    "The family is a term of the formula, as in `y ~ poisson() + x` or `bernoulli(probit)`. R's "
    "`Gamma()` and Bambi's `gamma` are `gamma(inverse)`."
)
_PRIOR = "A prior is a statement of the formula, on its own line: `prior coef ~ normal(0, 1)`."
_STATEMENTS = (
    "Write each formula as a statement of its own, as in `y ~ x; sigma ~ x`. Several responses "
    "are uncorrelated unless you add `y1 ~~ y2`."
)
_RESCOR = "For correlated residuals add the statement `y1 ~~ y2`; without it there are none."
_NONLINEAR = "There are no non-linear formulas. `s(x)` and `gp(x)` fit curves of unknown shape."
_SERIAL = (
    "Residuals cannot be autocorrelated. For an autoregressive effect beside independent "
    "residuals, write `(1 | gr(time, var=1))`, or `(1 | gr(id:time, var=1, series=id))`."
)
_SMOOTHING = (
    "The smoothness is estimated; set `k=`, or a prior on the term's `sd`. For a spline with no "
    "penalty, write `bs(x, df=5)`."
)
_NEEDLESS = "Remove it: the basis follows the inputs' ranges, and length scales are in their units."
_UNRELATED = (
    "Levels cannot have a known covariance or prior weights. Without this argument they are "
    "unrelated and alike, which is another model."
)
_RESPONSES = (
    "For several responses, write `y1 ~ x; y2 ~ x`, and add `y1 ~~ y2` for the correlated "
    "residuals that brms fits by default."
)
_COUNTS = (
    "For counts of categories, give each count a row: `category | weights(count) ~ categorical()`."
)


def _each(names: str, remedy: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), remedy)


_CALLS = {
    **_each("bf brmsformula mvbf mvbrmsformula lf Formula", _STATEMENTS),
    **_each("prior set_prior prior_string", _PRIOR),
    **_each("t2 te ti", "There are no tensor-product splines. The nearest is the surface "
            "`gp(x, z)`, which includes the main effects."),
    **_each("ar ma arma ar1", _SERIAL),
    **_each("cs cse", "Under `adjacent()` or `sequential()`, add the statement `threshold ~ x`, "
            "whose signs are the opposite."),
    **_each("sar fcor", "There are no spatial or fixed residual covariances. For a smooth "
            "surface, write `gp(x, z)`."),
    **_each("ns rcs cr tp", "The splines are `s(x)`, which is natural and has a penalty, and "
            "`bs(x, df=5)`, which is neither."),
    "Surv": "Write `time | cens(event == 0) ~ weibull() + x`, or `event != 2` if 2 marks the "
    "events. For late entry, add `+ trunc(lb=start)` to the left side.",
    "censored": "Write `y | cens(how) ~ x`, where `how` is left, none or right.",
    "weighted": "Write `y | weights(w) ~ x`.",
    **_each("p prop proportion", "Write `successes | trials(n) ~ binomial() + x`."),
    "mvbind": _RESPONSES,
    **_each("c counts", f"{_COUNTS} {_RESPONSES}"),
    "cbind": "For successes and failures, write `successes | trials(n) ~ binomial() + x`, where n "
    "is their sum. For two responses, write `y1 ~ x; y2 ~ x`.",
    "truncated": "Write `y | trunc(lb=lower, ub=upper) ~ x`, with either bound or both.",
    "set_rescor": _RESCOR,
    "nlf": _NONLINEAR,
    "me": "Predictors cannot have measurement error. A trait with several indicators can be a "
    "predictor: `t =~ continuous(x1, x2, x3); y ~ t`.",
    "mi": "Missing values are not imputed, and their rows are dropped. Impute them beforehand.",
    "mmc": "A covariate cannot differ between a row's members. For slopes alone, multiply each "
    "member's weight by it: `mm(g1, g2, weights=[x1/2, x2/2])`.",
    "cosy": "For equal positive correlations within a group, write `(1 | g)`; `sigma` is then "
    "the sd within groups.",
    "unstr": "Put each time in its own column, and write `y1 ~ x; y2 ~ x; y1 ~~ y2`. Each time "
    "then has its own coefficients and `sigma`.",
    "car": "There is no adjacency matrix. For levels in a line, write `(1 | gr(g, car=true))`.",
    "hsgp": "Write `gp(x)`.",
    "relevel": 'Write `C(x, ref="level")`.',
    "us": "Write the term without `us`, as in `(1 + x | g)`.",
    "diag": "Write the term with two bars and no `diag`, as in `(1 + x || g)`.",
}  # fmt: skip

_ARGUMENTS = {
    "s": {
        **_each("sp fx m df", _SMOOTHING),
        **_each("xt knots", "`s` places its own knots. `bs(x, knots=[...])` has no penalty."),
        "pc": "A curve is centred on the data; only the intercept would differ.",
        "id": "Curves cannot share a smoothness: without it, each has its own.",
    },
    "gp": {
        **_each("c L scale gr cmc centered", _NEEDLESS),
        "iso": "Each input has a length scale of its own, as under `iso=FALSE`, and cannot share.",
        "m": "Write `k=` for the number of basis functions.",
    },
    "horseshoe": {
        "autoscale": "The scales are always in units of the response's sd, or of its link.",
        "main": "Remove it, and give each statement for the part the same arguments.",
    },
    "mo": {"id": "Terms cannot share a simplex: without it, each has its own."},
    "gr": _each("cov pw", _UNRELATED),
    "mm": _each("cov pw", _UNRELATED),
}
_BASES = {
    "re": "Write `(1 | g)` for `s(g)`, and `(0 + x | g)` for `s(x, g)`.",
    **_each("fs sz", "The nearest is `g + s(x, by=g)`, whose curves are not pooled."),
    **_each("cc cp", "There are no cyclic splines. Add columns of sines and cosines instead."),
    "gp": "Write `gp(x)`.",
}

OPTIONS = {
    **_each("family link", _FAMILY),
    **_each("prior priors", _PRIOR),
    "iter": "Give `warmup=`, and `draws=` for the rest: `iter=2000` is 1,000 of each.",
    "tune": "Give `warmup=`.",
    **_each("control adapt_delta", "Give `target_accept=`, as in `target_accept=0.95`."),
    "random_seed": "Give `seed=`.",
    "weights": "For the precisions of `lm` and `lmer`, add the statement "
    "`sigma ~ offset(-log(w)/2)`. For a binomial's trials, write `successes | trials(w)`. For rows "
    "that each stand for w rows, write `y | weights(w) ~ x`.",
    "offset": "Write `y ~ x + offset(z)`.",
    "sample_prior": "`model.simulate()` draws from the prior.",
    **_each("REML backend", "Remove it: every model is sampled by NUTS."),
    "rescor": _RESCOR,
    "nl": _NONLINEAR,
}
"""Remedies for the arguments of other packages' fitting functions."""

DISTRIBUTIONS = {
    **_each("R2D2 lasso double_exponential", "The only prior for sparsity is `horseshoe()`."),
    **_each("lkj_corr lkj_corr_cholesky", "Write `lkj(eta)`."),
    "constant": "To fix a value, write `prior name = 1`.",
    "std_normal": "Write `normal(0, 1)`.",
}
"""Remedies for the priors of brms and Stan."""

PRIOR_CLASSES = {
    "b": "Did you mean `coef`? Unlike brms's `b`, it reaches every part, such as `sigma` or `any`.",
    "sd": "Did you mean `*.sd`? Unlike brms's `sd`, it reaches every part's group effects.",
    "sds": "Did you mean `s(*).sd`? Its basis is not brms's, so neither is its scale.",
    "sdgp": "Did you mean `gp(*).sd`?",
    "lscale": "Did you mean `*.lengthscale`? It is in the input's units, which brms rescales.",
    "simo": "Did you mean `*.simplex`?",
    "rescor": "Did you mean `residual.cor`?",
    "L": "Did you mean `*.cor`?",
}
"""Remedies for brms's classes of parameters."""

QUOTED = r"""`[^`\n]*`|"[^"\n]*"|'[^'\n]*'|#[^\n]*"""
_WRAPPERS = "bf|brmsformula|mvbf|mvbrmsformula|lf|nlf|Formula|prior|set_prior|prior_string"
_WRAPPER_OR_OPTION = re.compile(
    rf"{QUOTED}|(?<![\w.])(?P<call>{_WRAPPERS}|set_rescor)(?=\s*\()"
    rf"|(?:^|[,;\n])[^\S\n]*(?P<option>family|priors?|nl|rescor)(?=\s*=(?!~))"
)


def in_unreadable(text: str, until: int) -> FormulaError | None:
    """Another package's wrapper or option in the statement where the parser gave up."""
    start = max(text.rfind("\n", 0, until), text.rfind(";", 0, until), 0)
    found = [(x, x.lastgroup) for x in _WRAPPER_OR_OPTION.finditer(text) if x.lastgroup]
    # Wherever it stands, `nl=` says most about the model that is meant.
    nonlinear = [(x, kind) for x, kind in found if x["option"] == "nl"]
    nearby = [(x, kind) for x, kind in found if start <= x.start(kind) and x.start() <= until]
    for each, kind in (*nonlinear, *nearby):
        name, span = each[kind], Span(text, *each.span(kind))
        if kind == "call":
            return FormulaError(f"There is no `{name}()` here.", span, _CALLS[name])
        return FormulaError(f"There is no `{name}=` here.", span, OPTIONS[name])
    return None


def refuse_call(node: Call) -> None:
    """For a call that stands where a column would."""
    if node.name in _CALLS:
        raise FormulaError(f"There is no `{node.name}()` here.", node.name_span, _CALLS[node.name])


def refuse_arguments(node: Call) -> None:
    for keyword in (each for each in node.arguments if isinstance(each, Keyword)):
        if remedy := _ARGUMENTS.get(node.name, {}).get(keyword.name):
            cause = f"`{node.name}` has no argument `{keyword.name}` here."
            raise FormulaError(cause, keyword.span, remedy)
        if keyword.name == "bs" and (remedy := _BASES.get(unquoted(keyword.value))):
            raise FormulaError(f"There is no basis {keyword.value} here.", keyword.span, remedy)


def plain_group(group: Group, grouping: Call) -> Group:
    """`(x | gr(g, cor=FALSE, id="a"))` as `(x | a || gr(g))`, where the call is the grouping."""
    refuse_arguments(grouping)
    kept, tie, correlated = [], group.tie, group.correlated
    for argument in grouping.arguments:
        match argument:
            case Keyword("cor", value):
                correlated &= FLAGS[word(value, FLAGS, "`cor`")]
            case Keyword("id", value) if tie is None:
                tie = unquoted(value)
            case _:
                kept.append(argument)
    grouping = replace(grouping, arguments=tuple(kept))
    return replace(group, grouping=(grouping,), tie=tie, correlated=correlated)
