from formulaic_bayes.results.rendering import render

__all__ = ["render"]
