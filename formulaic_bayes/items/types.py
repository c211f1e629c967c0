"""The types of item."""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    """`form` says which equation holds, and `location` names an item's place on the trait."""

    name: str
    form: str
    free_slope: bool
    location: str
    equation: str

    @property
    def is_binary(self) -> bool:
        return self.location == "difficulty" and self.form != "continuous"


_BINARY = "logit P(1) = {slope}({trait} - difficulty)"
_ADJACENT = "log P(k)/P(k - 1) = {slope}({trait} - threshold[k])"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("rasch", "adjacent", False, "difficulty", _BINARY),
        Kind("twopl", "adjacent", True, "difficulty", _BINARY),
        Kind(
            "threepl",
            "guessing",
            True,
            "difficulty",
            "P(1) = guess + (1 - guess) * logistic({slope}({trait} - difficulty))",
        ),
        Kind("pcm", "adjacent", False, "threshold", _ADJACENT),
        Kind("gpcm", "adjacent", True, "threshold", _ADJACENT),
        Kind(
            "rating_scale",
            "rating",
            False,
            "threshold",
            f"{_ADJACENT}, with threshold[k] = difficulty + step[k]",
        ),
        Kind(
            "graded",
            "graded",
            True,
            "threshold",
            "logit P(y >= k) = {slope}({trait} - threshold[k])",
        ),
        Kind(
            "nominal",
            "nominal",
            True,
            "intercept",
            "log P(k)/P(first) = slope[k] * {trait} + intercept[k]",
        ),
        Kind(
            "continuous",
            "continuous",
            True,
            "difficulty",
            "y ~ normal({slope}({trait} - difficulty), sigma)",
        ),
    )
}
