"""Running emitted source once, to read its sites."""

from __future__ import annotations

from typing import Any

from numpyro import handlers
from numpyro.primitives import Messenger

from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted


def sites_of(emitted: Emitted, data: Arrays, supplier: Messenger) -> dict[str, Any]:
    """Each site by name, where the `supplier` gives the unknowns their values."""
    # Blocking keeps any handlers of the host program away from this model.
    with handlers.block(), handlers.trace() as sites, supplier:
        emitted.load()(data)
    return sites
