"""Bayesian models from R-style formulas."""
