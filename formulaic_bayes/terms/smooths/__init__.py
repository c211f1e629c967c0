"""Smooth terms: `s()` and `gp()`."""
