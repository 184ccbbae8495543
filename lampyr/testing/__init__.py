"""For tests: pytest fixtures, a gateway on a virtual clock, and recordings as scenarios. See docs/testing.md.

pytest imports this package at every start, so it imports nothing itself.
"""
