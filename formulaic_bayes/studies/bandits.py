"""The design of a bandit study: what the options pay, and who plays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError
from formulaic_bayes.validation import check_whole, chosen_seed, one_or_several


def drifting_schedule(
    trials: int = 200,
    options: int = 4,
    *,
    outcomes: str | Sequence[str] = "reward",
    sd: float = 0.05,
    bounds: tuple[float, float] = (0.1, 0.9),
    seed: int | None = None,
) -> pd.DataFrame:
    """A row for each `trial` and `option`, with a column `p_name` for each outcome.

    Each probability starts uniformly within the bounds and takes normal steps of size `sd`,
    reflected at the bounds, so that it is uniform between them on every trial.
    """
    check_whole("trials", trials, 1)
    check_whole("options", options, 2)
    lower, upper = bounds
    if not (0 <= lower < upper <= 1 and sd >= 0):
        remedy = "Give rising `bounds` within [0, 1], and an `sd` of 0 or more."
        raise UsageError(f"A probability cannot drift by {sd} within {bounds}.", remedy=remedy)
    generator, width = np.random.default_rng(chosen_seed(seed)), upper - lower
    schedule = _crossed(trial=trials, option=options)
    for name in one_or_several(outcomes):
        steps = generator.normal(0, sd, (trials, options))
        walk = generator.uniform(0, width, options) + steps.cumsum(axis=0)
        schedule[f"p_{name}"] = (upper - np.abs(walk % (2 * width) - width)).ravel()
    return schedule


def blank_trials(
    groups: Mapping[str, int], trials: int = 200, *, outcomes: str | Sequence[str] = "reward"
) -> pd.DataFrame:
    """So many subjects in each `group`, with `choice` and the outcomes empty, for `simulate`."""
    if not isinstance(groups, Mapping) or not groups:
        remedy = 'Give each group\'s size, as in `{"case": 50, "control": 50}`.'
        raise UsageError(f"`groups` cannot be {groups!r}.", remedy=remedy)
    for name, size in (*groups.items(), ("trials", trials)):
        check_whole(name, size, 1)
    table = _crossed(subject=sum(groups.values()), trial=trials)
    table.insert(1, "group", np.repeat(list(groups), np.multiply(list(groups.values()), trials)))
    return table.assign(**dict.fromkeys(["choice", *one_or_several(outcomes)], np.nan))


def _crossed(**counts: int) -> pd.DataFrame:
    numbers = [range(1, count + 1) for count in counts.values()]
    return pd.MultiIndex.from_product(numbers, names=list(counts)).to_frame(index=False)
