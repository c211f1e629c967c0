"""The types of item. Importing a type's module registers it."""

from formulaic_bayes.items.types import adjacent, continuous, graded, guessing, nominal

__all__ = ["adjacent", "continuous", "graded", "guessing", "nominal"]
