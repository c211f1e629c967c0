"""Simulation studies: designs, replications of them, and what the replications show."""
