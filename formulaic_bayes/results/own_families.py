"""A fit's draws are of the density that a user's family had then, and must meet no other."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.families.base import foreign_families
from formulaic_bayes.pipeline import CompiledModel


def guarded[M: CompiledModel](model: M) -> M:
    """The model, which will refuse to predict or score once its families' densities change."""
    if not foreign_families(model.emitted.source):
        return model
    kept, sampled = copy(model), model.emitted
    kept.forward = _Guarded(model.forward.source, model.forward.data, sampled, _density(sampled))
    return kept


@dataclass(frozen=True)
class _Guarded(Emitted):
    sampled: Emitted
    density: str

    def load(self) -> Callable[[Mapping[str, Any]], None]:
        if _density(self.sampled) != self.density:
            names = listing(f"`{kind.name}`" for kind in foreign_families(self.source))
            raise UsageError(
                f"The density of {names} has changed since this model was fitted.",
                remedy="Restore it, or fit again. To keep both, register each under its own name.",
            )
        return super().load()


def _density(emitted: Emitted) -> str:
    from formulaic_bayes.codegen.compiling import Traced, lower
    from formulaic_bayes.codegen.density import Density

    def build() -> Any:
        density = Density(emitted)
        return density.potential, (dict(emitted.data), np.zeros(density.dimension)), None

    return Traced.of(lower(build)[0]).digest
