"""The model graph: plain, immutable data that knows neither JAX nor pandas."""
