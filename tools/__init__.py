"""Benchmarks and checks for the people who work on Lampyr. Not installed."""
