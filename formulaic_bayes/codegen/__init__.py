"""A graph to NumPyro source, and compiling and evaluating that source."""
