"""`prior` statements, and the distributions that they stand for."""
