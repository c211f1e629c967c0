"""Marginal and conditional effects, and contrasts of groups."""
