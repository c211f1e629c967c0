"""The planned graph to NumPyro source, and running that source."""
