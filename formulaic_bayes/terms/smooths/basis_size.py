"""Choosing a smooth's basis from the pilot fits of its curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from formulaic_bayes.families.stand_ins import StandIn
from formulaic_bayes.terms.builder import Part
from formulaic_bayes.terms.smooths.pilot import CLEAR, Curve, Estimate, Pilot, Trial
from formulaic_bayes.terms.smooths.residual_patterns import Cells

# Looser than the verdict's test, so that a basis which passes here passes there.
_CHANCE = 1e-3
_SWEEPS = 2
_FULL = 0.6
# A curve with more effective parameters than this may be better served by another basis.
BUSY = 9
# Length scales press on their bound if this share of the posterior is within this factor of it.
_PRESSING_SHARE, _PRESSING_FACTOR = 0.3, 1.4


class Smooth(Protocol):
    """A term to size, whose `trial`, and `estimates` by part and curve, are set here."""

    parts: list[Part]
    x: np.ndarray
    counts: np.ndarray
    multipliers: np.ndarray
    trial: Trial | None
    estimates: dict[tuple[str, int], Estimate]

    def unit(self, part: Part) -> float: ...

    def ladder(self, x: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Iterator[Trial]]: ...


class Choice(NamedTuple):
    """A basis and each curve's estimate under it. It `binds` if it leaves something unfollowed."""

    trial: Trial
    estimates: list[Estimate]
    evidence: float
    binds: bool

    @classmethod
    def of(cls, trial: Trial, curves: Sequence[Curve]) -> Choice:
        estimates = [curve.estimate(trial) for curve in curves]
        is_short = (trial.lengths < _PRESSING_FACTOR * trial.lengths.min(axis=0)).any(axis=1)
        binds = any(
            (each.is_clear and each.shares[is_short].sum() > _PRESSING_SHARE)
            or curve.chance_of_pattern(each) < _CHANCE / len(curves)
            for curve, each in zip(curves, estimates, strict=True)
        )
        # A ripple must earn its place.
        evidence = sum(each.evidence for each in estimates) - CLEAR * (trial.ripple > 0)
        return cls(trial, estimates, evidence, binds)

    @property
    def is_strained(self) -> bool:
        return self.binds or any(each.freedom > BUSY for each in self.estimates)


def size_smooths(smooths: Sequence[Smooth], parts: Sequence[Part], processes: list[str]) -> None:
    """Give each smooth its basis, and an estimate of each of its curves.

    The auxiliaries come second, since they follow the residuals of the other parts.
    """
    wanted = {name for x in smooths for part in x.parts for name in (part.name, part.spread_of)}
    parts = [part for part in parts if part.name in wanted]

    def backfit(responses: Iterable[tuple[Part, StandIn]]) -> dict[str, Pilot]:
        pilots = {part.name: Pilot(part, y, processes) for part, y in responses if y.counts.any()}
        _backfit([x for x in smooths if any(part.name in pilots for part in x.parts)], pilots)
        return pilots

    pilots = backfit((part, part.stand_in()) for part in parts if part.stand_in)
    backfit((part, pilots[part.spread_of].spread()) for part in parts if part.spread_of in pilots)


def _backfit(smooths: Sequence[Smooth], pilots: dict[str, Pilot]) -> None:
    """Bases grow only once the other terms have settled, and again if the rest have grown too."""
    curves = {
        smooth: {
            (part.name, at): Curve(pilots[part.name], smooth.x, multiplier, smooth.unit(part))
            for part in smooth.parts
            for at, multiplier in enumerate(smooth.multipliers.T)
            if part.name in pilots and (pilots[part.name].root * multiplier).any()
        }
        for smooth in smooths
    }
    ladders = {smooth: _ladder(smooth, own.values()) for smooth, own in curves.items()}
    is_alone = len(smooths) == 1 and not any(each.effects for each in pilots.values())
    for _ in range(0 if is_alone else _SWEEPS):
        for smooth, own in curves.items():
            trial = next(next(ladders[smooth]()))
            for curve in own.values():
                curve.accept(curve.estimate(trial))
        for pilot in pilots.values():
            pilot.refit_effects()
    for _ in range(2):
        is_settled = True
        for smooth, own in curves.items():
            choice = choose(ladders[smooth](), list(own.values()))
            smooth.trial, is_settled = choice.trial, is_settled and not choice.is_strained
            smooth.estimates = dict(zip(own, choice.estimates, strict=True))
            for key, curve in own.items():
                curve.accept(smooth.estimates[key])
        for pilot in pilots.values():
            pilot.refit_effects()
        if is_alone or is_settled:
            break


def _ladder(smooth: Smooth, curves: Iterable[Curve]) -> Callable[[], Iterator[Iterator[Trial]]]:
    cells = Cells.of(smooth.x[smooth.counts > 0])
    # Some values must be left over to tell the curve from the noise, unless the rows can.
    most = max((len(x.cells.x) * (2 + x.cells.are_few) // 3 for x in curves), default=0)
    return partial(smooth.ladder, cells.x, cells.sums(smooth.counts[smooth.counts > 0]), most)


def choose(ladder: Iterable[Iterator[Trial]], curves: Sequence[Curve]) -> Choice:
    """Climb to finer bases while the last one binds, or the next is clearly better.

    Each rung offers its usual basis first, and then any variants of that size.
    """
    best, margin = None, CLEAR
    for at, rung in enumerate(ladder):
        found = Choice.of(next(rung), curves)
        if found.is_strained:
            variants = (Choice.of(each, curves) for each in rung)
            found = max([found, *variants], key=lambda each: each.evidence)
        if not best or found.evidence > best.evidence + margin or best.binds > found.binds:
            best = found
            # A grown basis that its curve fills is probably only just enough, so gives way easily.
            is_full = any(each.freedom > _FULL * best.trial.k for each in best.estimates)
            margin = -2 * CLEAR if at and is_full else CLEAR
        elif not best.binds:
            break
        if not best.is_strained:
            break
    assert best is not None
    return best
