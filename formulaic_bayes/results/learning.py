"""What a fit offers for learning rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.inference.draws import STATES, check_whole, chosen_seed
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.predictions import Query, choose
from formulaic_bayes.results.simulation import replay
from formulaic_bayes.rules.statement import Learning
from formulaic_bayes.terms.builder import Need


def states(fit: Fitted, data: Any = None, *, draws: int = 500) -> pd.DataFrame:
    """A row for each trial, with the posterior mean of every state, `let` and probability.

    States are as they stood when the choice was made. `draws` is how many to average over;
    `predict(kind=column)` gives all the draws of one column.
    """
    learning = learning_of(fit)
    check_whole("draws", draws, 1)
    table = Query(fit.model, fit.model.bound.responses[0], STATES).rows_of(data)
    total, count = np.zeros((len(learning.traced), len(table))), 0
    encoded = fit.model.bound.encode(table, set(Need))
    for batch in answers(fit, STATES, encoded, evenly(fit, draws), "keep", fit.seed):
        total, count = total + batch.sum(axis=0), count + len(batch)
    # A column of the table keeps its name, and a state that shares it gives way.
    names = [f"{learning.family}.{x}" if x in table else x for x in learning.traced]
    return table.with_columns(dict(zip(names, total / count, strict=True))).frame


def simulate(
    fit: Fitted, schedule: Any = None, *, groups: str = "keep", seed: int | None = None
) -> pd.DataFrame:
    """The fitted table, replayed by agents whose parameters are one draw of the posterior.

    With `groups="new"`, the agents are new subjects from the fitted populations. The table's
    `attrs` hold the true values, as they do for `Model.simulate`.
    """
    return next(replays(fit, schedule, 1, groups, chosen_seed(seed))).frame


def learning_of(fit: Fitted) -> Learning:
    if fit.model.bound.learning is None:
        remedy = "Use `predict`, or fit a rule such as `choice ~ bandit(reward)`."
        raise UsageError("This model has no learning rule.", remedy=remedy)
    return fit.model.bound.learning


def evenly(fit: Fitted, count: int) -> np.ndarray:
    """The numbers of at most so many draws, spread over all the chains."""
    total = int(np.prod(fit.posterior.shape))
    return np.linspace(0, total - 1, min(count, total)).astype(int)


def answers(
    fit: Fitted, kind: str, data: dict[str, np.ndarray], picked: np.ndarray, groups: str, seed: int
) -> Iterator[np.ndarray]:
    """The rule's answers for the picked draws, a batch of them at a time."""
    from formulaic_bayes.codegen.evaluate import Question, by_batches

    model = fit.model
    draws = fit.posterior.picked(picked)
    question, data = Question(model.bound.responses[0].node, kind), {**model.forward.data, **data}
    for _, _, batch in by_batches(model.graph, model.forward, data, draws, question, groups, seed):
        yield batch


def replays(fit: Fitted, schedule: Any, count: int, groups: str, seed: int) -> Iterator[Table]:
    """Tables of agents, each with its own draw of the posterior and of the outcomes."""
    choose("groups", groups, ("keep", "new", "zero"))
    learning_of(fit)
    generator = np.random.default_rng(seed)
    for draw in generator.integers(np.prod(fit.posterior.shape), size=count):
        values = {name: each[0] for name, each in fit.posterior.picked(np.array([draw])).items()}
        yield replay(fit.model, values, groups, int(generator.integers(2**31)), schedule)
