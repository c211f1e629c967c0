from formulaic_bayes.model import Fit

__all__ = ["Fit"]
