"""What waits to be sent, and what was sent lately, on disk and within a size."""
