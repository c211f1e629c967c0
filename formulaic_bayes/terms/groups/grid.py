from formulaic_bayes.terms.grid import Grid

__all__ = ["Grid"]
