"""The first name of the pass."""

from formulaic_bayes.plan.reparameterize import reparameterize

whiten_weights = reparameterize
