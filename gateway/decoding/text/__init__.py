"""Text input. A line's shape is its text with the values cut out: Python names it once, a kernel reads it."""
