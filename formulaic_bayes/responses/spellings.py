"""How other packages write responses and families: what works as typed, and what to say instead."""

from __future__ import annotations

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.families.base import FAMILIES, ResponseModel
from formulaic_bayes.families.links import LINKS
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    Keyword,
    Name,
    Node,
    Number,
    Relation,
    operands,
)
from formulaic_bayes.syntax.terms import Term

_SAME = {
    "Beta": "beta",
    "Gamma": "gamma",
    "acat": "adjacent",
    "betabinomial": "beta_binomial",
    "cratio": "sequential",
    "nbinom2": "negbinomial",
    "negative.binomial": "negbinomial",
    "negative_binomial": "negbinomial",
    "negativebinomial": "negbinomial",
    "normal": "gaussian",
    "skewnormal": "skew_normal",
    "sratio": "sequential",
    "student_t": "student",
    "t": "student",
}
"""Our names for families that are the same under the same link."""

_OTHERS = {
    "geometric": "Write `negbinomial()`, and add the statement `prior shape = 1`.",
    "hurdle_cumulative": "Fit its two parts apart: `I(y == 0) ~ bernoulli()` to all the rows, and "
    "`y ~ cumulative()` to those that are not 0.",
    "multinomial": "Give each count a row, and write `category | weights(count) ~ categorical()`.",
    "ordinal": "The ordinal families are `cumulative()`, `adjacent()` and `sequential()`.",
    "quasibinomial": "There is no quasi-likelihood. `beta_binomial()` is another model for "
    "overdispersion, which grows with the trials.",
    "quasipoisson": "There is no quasi-likelihood. `negbinomial()` is another model for "
    "overdispersion, which grows with the mean.",
    **dict.fromkeys(
        ("wiener", "cox", "von_mises", "dirichlet", "mixture", "shifted_lognormal", "frechet",
         "inverse.gaussian", "wald", "asym_laplace", "zero_one_inflated_beta"),
        "It has no counterpart here; `fb.register_family` adds a family of your own.",
    ),
}  # fmt: skip
_GATES = {"hurdle": "any", "zero_inflated": "zero"}
_PARAMETERS = {
    "hu": {"any": "`hu` is P(zero); `any` is P(not zero), so its signs are the opposite."},
    "zi": {"zero": "Both are P(structural zero), so the signs are the same."},
    "psi": {
        "any": "Both are P(not zero), so the signs are the same.",
        "zero": "`psi` is P(not a structural zero), so the signs of `zero` are the opposite.",
    },
    "alpha": {
        "delta": "`delta` is alpha/sqrt(1 + alpha^2), so the signs are the same.",
        "shape": "They are the same.",
    },
    "beta": {"rate": "`rate` is 1/beta, so its signs are the opposite."},
    "kappa": {"phi": "They are the same."},
}


def our_parameter(theirs: str, parameters: list[str]) -> tuple[str, str] | None:
    """Our name for another package's parameter, and how the two are related."""
    known = _PARAMETERS.get(theirs, {}) | {theirs.removeprefix("mu"): "They are the same."}
    return next((each for each in known.items() if each[0] in parameters), None)


def refuse_misspelt_family(term: Term, table: Table) -> None:
    for node in term:
        if isinstance(node, Name) and node.name in FAMILIES and node.name not in table:
            cause = f"`{node}` is a family, not a column."
            raise FormulaError(cause, node.span, f"Write `{node}()`.")
        if not isinstance(node, Call) or node.name in (*FAMILIES, *table.functions):
            continue
        if remedy := _OTHERS.get(node.name) or _translation(node):
            raise FormulaError(f"There is no family `{node.name}`.", node.name_span, remedy)


def _translation(node: Call) -> str | None:
    """How to write the same family, with the link that the call gives or implies."""
    given = {x.name: x.value for x in node.arguments if isinstance(x, Keyword)}
    unnamed = [x for x in node.arguments if not isinstance(x, Keyword)]
    theta = given.get("theta") or next((x for x in unnamed if isinstance(x, Number)), None)
    chosen = given.get("link") or next((x for x in unnamed if x is not theta), "")
    link = str(chosen).strip('"') or ("inverse" if node.name == "Gamma" else "")
    wrapper = next((each for each in _GATES if node.name.startswith(f"{each}_")), "")
    name = node.name.removeprefix(f"{wrapper}_")
    if (ours := _SAME.get(name, name)) not in FAMILIES:
        return None
    if link and link not in FAMILIES[ours].offered_links():
        return f"`{ours}()` is that family, but it has no {link} link."
    if name == "cratio" and link and not LINKS[link].symmetric:
        return f"It has no counterpart under this link: `sequential({link})` is `sratio`."
    if wrapper:
        gate, inner = _GATES[wrapper], f"{ours}({link})" if link else ours
        return (
            f"Write `{wrapper}(logit, {inner})`. Every term then feeds `{gate}` too; to hold it "
            f"constant, as brms and Bambi do, remove each: `{gate} ~ . - x`."
        )
    return f"Write `{ours}({link})`" + (f", and add `prior shape = {theta}`." if theta else ".")


def refuse_summed_responses(relation: Relation) -> None:
    """On the left of `~`, R adds `a + b` up, and lavaan regresses each."""
    outcome, *additions = operands(relation.left, "|")
    names = operands(outcome, "+")
    if len(names) > 1 and all(isinstance(each, Name) for each in names):
        rest = "".join(f" | {each}" for each in additions) + f" ~ {relation.right}"
        raise FormulaError(
            f"`{outcome}` could be one response, as in R, or several, as in lavaan.",
            outcome.span,
            f"For the sum, write `I({outcome}){rest}`. For a regression of each, write "
            f"`{'; '.join(f'{name}{rest}' for name in names)}`; adding `{outcome} ~~ {outcome}` "
            "correlates their residuals.",
        )


def plain_response(node: Node, family: ResponseModel, table: Table) -> tuple[Node, list[Node]]:
    """The outcome and the additions that a left side such as `cbind(yes, no)` stands for."""
    if not isinstance(node, Call) or node.name in table.functions:
        return node, []
    if node.name != "cbind":
        dialects.refuse_call(node)
        return node, []
    if len(node.arguments) != 2 or "trials" not in family.additions:
        raise FormulaError(
            f"`{node}` cannot be the response of `{family}`.",
            node.span,
            "For successes and failures, write `cbind(yes, no) ~ binomial() + ...`. For several "
            "responses, write a statement for each, and `y1 ~~ y2` to correlate them.",
        )
    successes, failures = node.arguments
    total: Node = Chain(("+",), (successes, failures), span=node.span)
    match failures:
        case Chain(("-",), (whole, part)) if part == successes:
            total = whole
    return successes, [Call("trials", (total,), span=node.span)]
