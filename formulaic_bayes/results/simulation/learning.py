"""What a fit offers for learning rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.results.simulation.tables import simulated
from formulaic_bayes.rules.statement import RuleResponse
from formulaic_bayes.validation import check_whole, choose, chosen_seed, one_of


def states(
    fit: Fitted, data: Any = None, *, draws: int = 500, response: str | None = None
) -> pd.DataFrame:
    """A row for each trial, with the posterior mean of every state, `let` and probability.

    States are as they stood when the choice was made. `draws` is how many to average over;
    `predict(kind=column)` gives all the draws of one column. `response` picks among rules.
    """
    from formulaic_bayes.codegen.evaluate import Evaluator
    from formulaic_bayes.codegen.queries import STATES, Site

    model, rule = fit.model, rule_named(fit, response)
    check_whole("draws", draws, 1)
    question = Question(model, rule, "response")
    table = question.rows_of(data)
    evaluator = Evaluator(
        model.graph, Site(rule.node, STATES), question.encoded(table), model.forward
    )
    total, count = np.zeros((len(rule.traced), len(table))), 0
    for _, _, batch in evaluator.batches(fit.posterior.thinned(draws), fit.seed):
        total, count = total + batch.sum(axis=0), count + len(batch)
    # A column of the table keeps its name, and a state that shares it gives way.
    names = [f"{rule.family}.{x}" if x in table else x for x in rule.traced]
    return table.with_columns(dict(zip(names, total / count, strict=True))).frame


def simulate(
    fit: Fitted, schedule: Any = None, *, groups: str = "keep", seed: int | None = None
) -> pd.DataFrame:
    """The fitted table, replayed by agents whose parameters are one draw of the posterior.

    With `groups="new"`, the agents are new subjects from the fitted populations. The table's
    `attrs` hold the true values, as they do for `Model.simulate`.
    """
    return next(replays(fit, schedule, 1, groups, chosen_seed(seed))).frame


def rules_of(fit: Fitted) -> dict[str, RuleResponse]:
    if not (rules := fit.model.bound.responses_of(RuleResponse)):
        remedy = "Use `predict`, or fit a rule such as `choice ~ bandit(reward)`."
        raise UsageError("This model has no learning rule.", remedy=remedy)
    return {each.name: each for each in rules}


def rule_named(fit: Fitted, response: str | None) -> RuleResponse:
    return one_of("response", response, rules_of(fit), "learning rules")


def replays(fit: Fitted, schedule: Any, count: int, groups: str, seed: int) -> Iterator[Table]:
    """Tables of agents, each with its own draw of the posterior and of the outcomes."""
    choose("groups", groups, ("keep", "new", "zero"))
    rules_of(fit)
    generator = np.random.default_rng(seed)
    pooled = fit.posterior.pooled()
    for draw in generator.integers(np.prod(fit.posterior.shape), size=count):
        values = {name: each[draw] for name, each in pooled.items()}
        yield simulated(fit.model, values, int(generator.integers(2**31)), schedule, groups)[0]
