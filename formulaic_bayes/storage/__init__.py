"""Saved fits. docs/saving.md describes the format.

fit ─fits.pack→ Contents ─netcdf.encode→ bytes ─writing.replacing→ file
"""
