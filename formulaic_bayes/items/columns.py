"""Moved to `items.answers`."""

from formulaic_bayes.items.answers import Column

__all__ = ["Column"]
