"""Predictions for rows, and replicates of the data."""
