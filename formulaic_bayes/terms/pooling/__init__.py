"""`pool()`: parameters that vary among units of a population."""
