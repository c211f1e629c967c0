"""Bayesian models from R-style formulas."""

import lazy_loader

# `__init__.pyi` lists the names. Each loads on first use, so a syntax error need not await pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
