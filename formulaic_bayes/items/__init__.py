"""Item response models.

`measurement_model` binds each `statement`. A `trait` reads its `answers`, and settles its scale and
sign by `rough_scores`. Then come the `structural_model` and, for each call, a bank of items of one
of the `types`. `densities` and `population` are what the sampler runs.
"""
