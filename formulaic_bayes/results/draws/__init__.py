"""Draws by their labels, and their summaries."""
