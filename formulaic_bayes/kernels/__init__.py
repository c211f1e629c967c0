"""The JAX building blocks that emitted source calls."""
