"""Figures, each built without pyplot; `canvas.shown` hands one to the user's session."""
