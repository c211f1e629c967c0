"""From a planned graph to draws, and integrals over latent variables."""
