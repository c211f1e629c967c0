"""Linear algebra that XLA can fuse: batches of small matrices, and band matrices."""
