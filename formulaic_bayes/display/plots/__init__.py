"""Figures, each built without pyplot; `canvas.showing` hands one to the user's session."""
