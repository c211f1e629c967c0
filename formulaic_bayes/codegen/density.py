"""An emitted model as functions of one flat, unconstrained position."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.primitives import Messenger

from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.standardizing import unstandardized

type Arrays = Mapping[str, Any]


class _Place(Messenger):
    """Gives each unknown its value from the position, and sums the log density on the way.

    Without a position it uses zeros, which reveals the sizes. `nudges` are added to named values.
    """

    def __init__(self, data: Arrays, position: Array | None, nudges: Arrays) -> None:
        super().__init__()
        self.data, self.position, self.nudges = data, position, nudges
        self.sizes: dict[str, int] = {}
        self.values: dict[str, Array] = {}
        self.sites: dict[str, dict[str, Any]] = {}
        self.log_densities: dict[str, Array] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        name = msg["name"]
        if msg["type"] == "deterministic" and name in self.nudges:
            msg["value"] = msg["value"] + self.nudges[name]
        elif msg["type"] == "sample":
            log_jacobian = jnp.zeros(())
            if not msg["is_observed"]:
                constrain = biject_to(msg["fn"].support)
                shape = constrain.inverse_shape(msg["fn"].shape())
                start, self.sizes[name] = sum(self.sizes.values()), math.prod(shape)
                x = jnp.zeros(self.sizes[name])
                if self.position is not None:
                    x = self.position[start : start + self.sizes[name]]
                x = unstandardized(self.data, name, x).reshape(shape)
                msg["value"] = constrain(x)
                log_jacobian = jnp.sum(constrain.log_abs_det_jacobian(x, msg["value"]))
            self.log_densities[name] = jnp.sum(msg["fn"].log_prob(msg["value"])) + log_jacobian
        self.values[name], self.sites[name] = msg["value"], msg


class Density:
    def __init__(self, emitted: Emitted) -> None:
        self._model = emitted.load()
        self.sizes: dict[str, int] = {}

        def survey(data: Arrays) -> None:
            self.sizes.update(self._run(data, None).sizes)

        jax.eval_shape(survey, dict(emitted.data))
        self.dimension = sum(self.sizes.values())

    def sites(self, data: Arrays, position: Array) -> tuple[Arrays, dict[str, Array]]:
        """Each site, and each one's share of the log density."""
        place = self._run(data, position)
        return place.sites, place.log_densities

    def _run(self, data: Arrays, position: Array | None, nudges: Arrays | None = None) -> _Place:
        place = _Place(data, position, nudges or {})
        # Blocking keeps any handlers of the host program away from this model.
        with handlers.block(), place:
            self._model(data)
        return place

    def potential(self, data: Arrays, position: Array) -> Array:
        return -sum(self._run(data, position).log_densities.values(), jnp.zeros(()))

    def values(self, data: Arrays, position: Array, names: Collection[str]) -> dict[str, Array]:
        values = self._run(data, position).values
        return {name: values[name] for name in names}

    def probe(
        self,
        data: Arrays,
        position: Array,
        names: Collection[str],
        predictors: Sequence[str],
        likelihoods: Collection[str],
    ) -> tuple[dict[str, Array], dict[str, Array], dict[tuple[str, str], Array]]:
        """Named values, and the log likelihood's first and negative second derivatives by row."""
        found = self.values(data, position, [*names, *predictors])

        def log_likelihood(nudges: Arrays) -> Array:
            log_densities = self._run(data, position, nudges).log_densities
            return sum((log_densities[name] for name in likelihoods), jnp.zeros(()))

        zeros = {name: jnp.zeros_like(found[name]) for name in predictors}
        score, change_in_score = jax.linearize(jax.grad(log_likelihood), zeros)
        curvature: dict[tuple[str, str], Array] = {}
        for moved in predictors:
            changes = change_in_score(zeros | {moved: np.ones(zeros[moved].shape)})
            curvature |= {(name, moved): -change for name, change in changes.items()}
        return {name: found[name] for name in names}, score, curvature
