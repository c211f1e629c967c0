"""Pointwise likelihoods, cross-validation, and rankings of fits."""
