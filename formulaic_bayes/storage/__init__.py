"""Saved fits. docs/saving.md describes the format.

fit ─fits.encoded→ Contents ─netcdf.encode→ bytes ─writing.replacing→ file
"""
