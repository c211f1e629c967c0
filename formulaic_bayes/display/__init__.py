"""Figures, notebook views and the report."""
