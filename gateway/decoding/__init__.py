"""Bytes and the current time go in; batches of rows come out. Nothing here opens a port or sleeps."""
