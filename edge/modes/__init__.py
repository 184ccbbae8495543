"""Operating modes: finding them in a sample, recognising them in rows, and following them over time."""
