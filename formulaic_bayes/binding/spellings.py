"""How other packages write responses and families: what works as typed, and what to say instead."""

from __future__ import annotations

from formulaic_bayes.components.families.base import FAMILIES, ResponseModel
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node
from formulaic_bayes.syntax.terms import Term

_FAMILIES = {
    "Beta": "beta()",
    "Gamma": "gamma()",
    "acat": "adjacent()",
    "betabinomial": "beta_binomial()",
    "cratio": "sequential()",
    "hurdle_cumulative": "cumulative()",
    "multinomial": "categorical()",
    "nbinom2": "negbinomial()",
    "negative.binomial": "negbinomial()",
    "negative_binomial": "negbinomial()",
    "negativebinomial": "negbinomial()",
    "normal": "gaussian()",
    "ordinal": "cumulative()",
    "quasibinomial": "beta_binomial()",
    "quasipoisson": "negbinomial()",
    "skewnormal": "skew_normal()",
    "sratio": "sequential()",
    "student_t": "student()",
    "t": "student()",
}
_PARAMETERS = {
    "hu": {"any": "`hu` is P(zero); `any` is P(not zero), so its signs are the opposite."},
    "zi": {"zero": "Both are P(structural zero), so the signs are the same."},
    "psi": {
        "any": "Both are P(not zero), so the signs are the same.",
        "zero": "`psi` is P(not a structural zero), so the signs of `zero` are the opposite.",
    },
    "alpha": {"delta": "`delta` is alpha/√(1 + alpha²), so the signs are the same."},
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
        if node.name in ("cs", "cse"):
            remedy = "Under `adjacent()` or `sequential()`, add the statement `threshold ~ x`."
            raise FormulaError(f"There is no function `{node.name}`.", node.name_span, remedy)
        ours = _FAMILIES.get(node.name)
        for wrapper in ("hurdle", "zero_inflated"):
            if not ours and (inner := node.name.removeprefix(f"{wrapper}_")) in FAMILIES:
                ours = f"{wrapper}(logit, {inner})"
        if ours:
            cause = f"There is no family `{node.name}`."
            raise FormulaError(cause, node.name_span, f"Write `{ours}`.")


def plain_response(node: Node, family: ResponseModel, table: Table) -> tuple[Node, list[Node]]:
    """The outcome and the additions that a left side such as `cbind(yes, no)` stands for."""
    if not isinstance(node, Call) or node.name in table.functions:
        return node, []
    if node.name == "Surv":
        remedy = "Write `time | cens(1 - event)`, where `event` is 1 if the event was seen."
        raise FormulaError("`Surv` is not how censoring is written here.", node.span, remedy)
    if node.name not in ("cbind", "mvbind"):
        return node, []
    if node.name == "mvbind" or len(node.arguments) != 2 or "trials" not in family.additions:
        raise FormulaError(
            f"`{node}` cannot be the response of `{family}`.",
            node.span,
            "For successes and failures, write `cbind(yes, no) ~ binomial() + ...`. For several "
            "responses, write a statement for each.",
        )
    successes, failures = node.arguments
    total: Node = Chain(("+",), (successes, failures), span=node.span)
    match failures:
        case Chain(("-",), (whole, part)) if part == successes:
            total = whole
    return successes, [Call("trials", (total,), span=node.span)]
