"""The terms of a linear predictor, and the builder to which they add their nodes."""
