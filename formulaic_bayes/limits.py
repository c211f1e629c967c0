"""Sizes past which input is refused at once. docs/limits.md lists them for users."""

from formulaic_bayes.errors import LimitError, Span

FORMULA_CHARACTERS = 100_000
HYPOTHESIS_CHARACTERS = 2_000
NESTING = 50
TERMS = 2_000
INTERACTING = 50
SPECIAL_TERMS = 200
RESPONSES = 100
RULE_PARAMETERS = 100
RULE_STEP = 300
POLYNOMIAL_DEGREE = 100
SPLINE_DEGREE = 15
DESIGN_COLUMNS = 2_000
DESIGN_CELLS = 250_000_000
EFFECTS_PER_LEVEL = 30
GROUP_PARAMETERS = 100_000
CATEGORIES = 100
STEPS = 100_000
VAR_ORDER = 24
VAR_STATE = 200
ITEMS = 2_000
ITEM_CATEGORIES = 30
TRAITS = 30
RESULT_CELLS = 1_000_000_000
EXPANDED_ROWS = 10_000_000
PANELS = 200
EFFECT_POINTS = 50_000
DATA_SETS = 1_000_000
MAGNITUDE = 1e50


def enforce(size: int, limit: int, what: str, remedy: str, span: Span | None = None) -> None:
    if size > limit:
        raise LimitError(f"Too many {what}: {size:,}, and the limit is {limit:,}.", span, remedy)
