from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import Counts, Family, register_family
from formulaic_bayes.families.bernoulli import Bernoulli
from formulaic_bayes.families.links import Array, Linked, log1mexp
from formulaic_bayes.families.two_part import TwoPart
from formulaic_bayes.graph.families import Factor
from formulaic_bayes.lazy import jnp, random

_OF_GATE: Family = Bernoulli()


@register_family
class Hurdle(TwoPart):
    """P(y ≠ 0) = any; given that, y follows the inner family, which for counts excludes zero."""

    name = "hurdle"
    gate = "any"
    fewest_trials = 1

    @classmethod
    def accepts(cls, inner: type[Family]) -> bool:
        if inner.gates_zeros:
            return False
        # Drawing a count above zero takes the family's tails.
        return inner().takes("trunc") if issubclass(inner, Counts) else not inner.support.discrete

    def gate_shares(self, y: np.ndarray) -> np.ndarray:
        return (y != 0).astype(float)

    def objection(self, y: np.ndarray) -> tuple[str, str] | None:
        if y.all():
            return "has no zeros, so there is no hurdle to model", f"Use `{self.inner}()`."
        return super().objection(y)

    def factors(self, y: np.ndarray) -> list[Factor]:
        """A Bernoulli likelihood on all rows, and a continuous family's on those not zero."""
        if self.inner.support.discrete:
            return []
        is_any, own = y != 0, {name: name for name in self.inner.auxiliary_names}
        amounts = np.where(is_any, y, self.inner.support.inside)
        return [
            Factor("", _OF_GATE, {"mu": "any"}, 1.0 * is_any, np.ones(len(y))),
            Factor(" where not zero", self.inner, {"mu": "amount", **own}, amounts, is_any),
        ]

    def log_density(self, y: Array, any: Linked, amount: Linked, **rest: Linked) -> Array:
        # Masking afterwards is not enough: an impossible value would poison the gradient.
        possible = jnp.where(y != 0, y, self.inner.support.inside)
        of_amount = self.inner.log_density(possible, mu=amount, **rest)
        of_amount -= self._log_positive(amount, rest)
        return any.log_chance_of(y != 0) + jnp.where(y != 0, of_amount, 0)

    def log_shares(self, any: Linked, amount: Linked, **rest: Linked) -> tuple[Array, Array]:
        return any.log_complement, any.log - self._log_positive(amount, rest)

    def mean(self, any: Linked, amount: Linked, **rest: Linked) -> Array:
        return any.value * self._mean_amount(any, amount, **rest)

    def part_value(self, name: str, /, **parameters: Linked) -> Array:
        """`amount` is the mean given y ≠ 0, so that the overall mean is `any` times `amount`."""
        return self._mean_amount(**parameters) if name == "amount" else parameters[name].value

    def _mean_amount(self, any: Linked, amount: Linked, **rest: Linked) -> Array:
        return self.inner.mean(mu=amount, **rest) * jnp.exp(-self._log_positive(amount, rest))

    def sample(self, key: Array, any: Linked, amount: Linked, **rest: Linked) -> Array:
        gate_key, amount_key = random.split(key)
        draw = self.inner.sample_positive if isinstance(self.inner, Counts) else self.inner.sample
        return jnp.where(
            random.bernoulli(gate_key, any.value), draw(amount_key, mu=amount, **rest), 0
        )

    def _log_positive(self, amount: Linked, rest: dict[str, Linked]) -> Array:
        if isinstance(self.inner, Counts):
            return log1mexp(self.inner.log_zero(mu=amount, **rest))
        return 0.0
