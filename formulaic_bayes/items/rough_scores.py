"""Principal component scores, which give starting values and show which way each item points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.items.answers import ObservedItem
from formulaic_bayes.syntax.nodes import Keyword

# A correlation is clear when it is at least this large, and this many standard errors from zero.
_CLEAR_CORRELATION, _CLEAR_ERRORS = 0.1, 4.0


@dataclass(frozen=True)
class RoughScores:
    """`score` is the answers' first principal component, of which `shares` has each item's part."""

    score: np.ndarray
    shares: dict[str, np.ndarray]
    linked: list[list[ObservedItem]]

    @classmethod
    def of(cls, items: Sequence[ObservedItem], slopes: Mapping[ObservedItem, float]) -> RoughScores:
        """Each set of items that persons link has a component of its own.

        Its sign is that of any fixed `slopes`, or else makes the loadings sum above zero.
        """
        from scipy.sparse.csgraph import connected_components

        answered = np.array([~np.isnan(item.y) for item in items], dtype=float)
        count, sets = connected_components(answered @ answered.T > 0)
        linked = [list(compress(items, sets == each)) for each in range(count)]
        shares = {k: v for each in linked for k, v in _first_component(each, slopes).items()}
        return cls(np.sum(list(shares.values()), axis=0), shares, linked)

    @property
    def strongest(self) -> list[ObservedItem]:
        return [max(each, key=lambda x: np.std(self.shares[x.name])) for each in self.linked]

    def rest(self, item: ObservedItem) -> np.ndarray:
        return self.score - self.shares[item.name]

    def loading(self, item: ObservedItem, values: np.ndarray | None = None) -> float:
        """A guess at the correlation of the trait with the item's answers, or with the `values`."""
        r = _correlation(item.scored if values is None else values, self.rest(item))[0]
        return float(np.copysign(np.clip(1.15 * abs(r), 0.15, 0.92), r))


def refuse_opposed_items(trait: str, items: Sequence[ObservedItem], rough: RoughScores) -> None:
    """An item with a fixed slope cannot turn round as one with a free slope does."""
    fixed = [item for item in items if not item.section.free_slope]
    against = [item for item in fixed if _is_clearly_opposed(item.scored, rough.rest(item))]
    free = [x for x in items if x not in fixed and x.section.kind.is_ordered]
    if fixed and free and not against:
        total = np.sum([rough.shares[item.name] for item in fixed], axis=0)
        if all(_is_clearly_opposed(item.scored, total) for item in free):
            against = list(fixed)
    if not against:
        return
    names = listing([f"`{item.name}`" for item in against], 8)
    section = against[0].section
    turned = ", ".join(
        f"{'-' * (each.reversed != any(each is x.listed for x in against))}{each.node}"
        for each in section.listed
    )
    options = "".join(f", {each}" for each in section.node.arguments if isinstance(each, Keyword))
    spelling = f"items=[{turned}]" if section.source else f"{section.kind.name}({turned}{options})"
    raise DataError(
        f"{names} run{'s' * (len(against) == 1)} against the other items of `{trait}`, and a fixed "
        "slope cannot turn round.",
        against[0].listed.node.span,
        f"Reverse with a minus sign, as in `{spelling}`; or reverse the others.",
    )


def _first_component(
    items: list[ObservedItem], slopes: Mapping[ObservedItem, float]
) -> dict[str, np.ndarray]:
    blocks = [_standardised(item) for item in items]
    matrix, ends = np.hstack(blocks), np.cumsum([each.shape[1] for each in blocks])
    # Without its diagonal, the matrix does not mistake a nominal item for a trait.
    owner = np.repeat(np.arange(len(items)), np.diff(ends, prepend=0))
    products = matrix.T @ matrix * (owner[:, None] != owner)
    weights = np.linalg.eigh(products)[1][:, -1] if len(items) > 1 else np.ones(len(owner))
    signs = np.sign([slopes.get(item, 0) for item in items])[owner]
    weights = weights if weights @ (signs if signs.any() else signs + 1) >= 0 else -weights
    spread = np.sqrt(np.sum((matrix @ weights) ** 2) / max(matrix.any(axis=1).sum(), 1))
    weights = weights / (spread or 1)
    parts = zip(items, blocks, np.split(weights, ends[:-1]), strict=True)
    return {item.name: block @ own for item, block, own in parts}


def _standardised(item: ObservedItem) -> np.ndarray:
    """Rows by columns, with 0 for no answer; a nominal item has a column for each later level."""
    values = item.scored[:, None]
    if not item.section.kind.is_ordered:
        values = np.where(np.isnan(values), np.nan, values == np.arange(1, len(item.levels)))
    sd = np.nanstd(values, axis=0)
    return np.nan_to_num((values - np.nanmean(values, axis=0)) / np.where(sd > 0, sd, 1))


def _correlation(values: np.ndarray, other: np.ndarray) -> tuple[float, int]:
    both = ~np.isnan(values) & (other != 0)
    if both.sum() < 3 or not (np.ptp(values[both]) and np.ptp(other[both])):
        return 0.0, 0
    return float(np.corrcoef(values[both], other[both])[0, 1]), int(both.sum())


def _is_clearly_opposed(values: np.ndarray, other: np.ndarray) -> bool:
    r, count = _correlation(values, other)
    return r < -_CLEAR_CORRELATION and r * count**0.5 < -_CLEAR_ERRORS
