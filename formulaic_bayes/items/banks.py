from typing import Any

from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.items.types import base


def add_bank(given: Any, trait: Ref, is_signed: bool) -> Ref:
    return base.add_bank(given[0], given[1], given[2], trait, is_signed)
