"""A response with a family: its outcome, its additions, its rows and its likelihood."""
