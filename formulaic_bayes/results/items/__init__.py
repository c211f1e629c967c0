"""Scores, and tables and checks of items."""
