"""A paragraph for a paper's methods section."""

from __future__ import annotations

from formulaic_bayes.errors import counted, listing
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.syntax.nodes import PriorStatement, Relation

_MOST_LISTED = 6
_LIBRARIES = ("NumPyro", "JAX", "ArviZ", "Python")

_BY_BLOCKS = "Metropolis steps for each subject and Hamiltonian steps for the population"


def methods(fit: Fitted) -> str:
    sentences = [
        _model(fit.model),
        _priors(fit.model),
        (_approximation if fit.approximate else _sampling)(fit),
    ]
    if fit.conditions:
        held = " and ".join(fit.conditions)
        sentences.append(f"Only the {fit.share:.1%} of draws in which {held} were used.")
    if not fit.verdict.healthy:
        sentences.append("The fit did not pass its diagnostic checks.")
    sentences.append("We report posterior means with central 95% credible intervals.")
    return " ".join([*sentences, _software(fit)])


def _model(model: CompiledModel) -> str:
    bound, formulas = model.bound, "; ".join(map(str, model.program.of_kind(Relation)))
    dropped = len(bound.whole_table) - len(bound.table)
    gaps = f", after dropping {counted(dropped, 'row')} with missing values" * bool(dropped)
    sentences = [
        f"We fitted the Bayesian model “{formulas}” to {counted(len(bound.table), 'row')}{gaps}."
    ]
    apart = [each for each in bound.responses if each.unit is not Unit.PERSON]
    for response in next((x for x in (bound.responses, apart) if len(x) <= _MOST_LISTED), ()):
        family = response.outcome.family
        if response.unit is Unit.RUN:
            described = f"the learning rule {family}, with the parameters {listing(family.parts)}"
        else:
            described = f"the {family} family ({listing(family.describe_links(), _MOST_LISTED)})"
        sentences.append(f"The response {response.outcome.node} followed {described}.")
    if levels := {grid.layout.name: len(grid.labels) for grid in bound.grids}:
        sizes = (f"{name} ({counted(size, 'level')})" for name, size in levels.items())
        sentences.append(f"Effects varied by {listing(sizes)}.")
    return " ".join(sentences)


def _priors(model: CompiledModel) -> str:
    defaults = "the package's weakly informative defaults, which follow the scale of the data"
    stated = [str(each).removeprefix("prior ") for each in model.program.of_kind(PriorStatement)]
    if not stated:
        return f"Priors were {defaults}."
    nodes = model.graph.of_kind(Parameter)
    priors = (x for node in nodes for x in ([node.joint.prior] if node.joint else node.priors))
    others = f" The others were {defaults}." * any(prior.default for prior in priors)
    return f"We set these priors: {'; '.join(stated)}.{others}"


def _sampling(fit: Fitted) -> str:
    settings, last, verdict = fit.sampled.settings, fit.sampled.attempts[-1], fit.verdict
    thinned = f", keeping one iteration in {last.thin}" * (last.thin > 1)
    chains, diverged = counted(settings.chains, "chain"), counted(verdict.divergences, "transition")
    sampler = _BY_BLOCKS if fit.sampled.is_by_blocks else "the No-U-Turn sampler"
    return (
        f"We sampled the posterior with {sampler}, in {chains} of {settings.draws:,} "
        f"draws after {settings.warmup:,} warm-up iterations{thinned} (target acceptance "
        f"{last.target_accept:g}, seed {fit.seed}). Among population-level quantities, the highest "
        f"rank-normalised R-hat was {verdict.r_hat:.3f} and the lowest effective sample size was "
        f"{verdict.ess:,.0f}; {diverged} diverged."
    )


def _approximation(fit: Fitted) -> str:
    settings, verdict = fit.sampled.settings, fit.verdict
    return (
        "We approximated the posterior by Laplace's method, and took "
        f"{settings.chains * settings.draws:,} draws by importance resampling (seed {fit.seed}). "
        f"The weights had a Pareto k of {verdict.pareto_k:.2f} and an effective sample size of "
        f"{verdict.ess:,.0f}."
    )


def _software(fit: Fitted) -> str:
    others = listing(f"{name} {fit.versions[name.lower()]}" for name in _LIBRARIES)
    return (
        f"The model was fitted with formulaic-bayes {fit.versions['formulaic_bayes']} ({others})."
    )
