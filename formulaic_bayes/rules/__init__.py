"""Learning rules: the built-in ones, their translation, and the family that each becomes."""
