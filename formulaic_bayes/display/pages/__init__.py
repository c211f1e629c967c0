"""HTML: what notebooks show, and the report."""
