"""The planned graph to NumPyro source, and running that source."""

# Before NumPyro, whose own import of tqdm warns in a notebook that has no widgets.
from formulaic_bayes.backend import progress  # noqa: F401
