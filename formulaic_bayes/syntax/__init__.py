"""Formula text to syntax nodes, and the algebra of terms."""
