"""Signs, besides the population rows' R-hat and ESS, that the chains did not explore."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from formulaic_bayes.errors import counted
from formulaic_bayes.inference.draws import DEEPEST_TREE
from formulaic_bayes.results.convergence import normal_scores, split_r_hat
from formulaic_bayes.results.posterior import Posterior

# Looser than for the population, since among thousands of units some will stray by chance.
HIGHEST_UNIT_R_HAT = 1.1
LOWEST_BFMI = 0.2
_MOST_DEEPEST_SHARE = 0.1
_CELLS_AT_ONCE = 2**19


def units_apart(posterior: Posterior) -> dict[str, float]:
    """The R-hat of each unit's value, such as a subject's, that the chains disagree about."""
    found: dict[str, float] = {}
    graph, (chains, draws) = posterior.graph, posterior.shape
    for node in graph.reported:
        # Scores that were integrated out have no chains.
        if not (node.report and node.report.per_unit and node.name in posterior.values):
            continue
        values = np.moveaxis(posterior.values[node.name].reshape(chains, draws, -1), -1, 0)
        blocks = np.array_split(values, 1 + values.size // _CELLS_AT_ONCE)
        r_hats = np.concatenate([split_r_hat(block) for block in blocks])
        if len(apart := np.flatnonzero(r_hats > HIGHEST_UNIT_R_HAT)):
            entries = node.report.entries(node.name)
            found |= {entries[at].label: float(r_hats[at]) for at in apart}
    return found


def complaints(
    posterior: Posterior,
    statistics: Mapping[str, np.ndarray],
    apart: dict[str, float],
    slowest: str,
) -> Iterator[str]:
    """`apart` is from `units_apart`, and `slowest` is the label with the lowest ESS."""
    if apart:
        worst = max(apart, key=apart.__getitem__)
        others = f" and {counted(len(apart) - 1, 'other value')} of units" * (len(apart) > 1)
        yield (
            f"The chains disagree about {worst} (R-hat {apart[worst]:.2f}){others}, so they may be "
            "stuck in different modes. Take more draws; if that does not help, let fewer "
            "parameters vary by unit."
        )
    if "tree_depth" in statistics:
        share = np.mean(statistics["tree_depth"] >= DEEPEST_TREE)
        if share > _MOST_DEEPEST_SHARE:
            yield (
                f"{share:.0%} of the trajectories were cut at the greatest tree depth, and "
                f"{slowest} moves most slowly. The data hardly tell it from another quantity: "
                "remove one of them, or give it a tighter prior."
            )
    if "energy" in statistics and (lowest := bfmi(statistics["energy"]).min()) < LOWEST_BFMI:
        yield (
            f"The chains move slowly between energies (E-BFMI {lowest:.2f}), so the tails of "
            f"{_following_energy(posterior, statistics['energy'])} may be missed. Give it a prior "
            "that rules out very small and very large values, such as a lognormal."
        )


def bfmi(energy: np.ndarray) -> np.ndarray:
    """For each chain, the variance of the energy's steps over the energy's (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energy, axis=1) ** 2, axis=1) / np.var(energy, axis=1, ddof=1)


def _following_energy(posterior: Posterior, energy: np.ndarray) -> str:
    entries = posterior.graph.population_labels.entries
    scores = normal_scores(np.concatenate([energy[None], posterior.stacked(entries)]))
    return entries[np.abs((scores[1:] * scores[0]).sum(axis=(1, 2))).argmax()].label
