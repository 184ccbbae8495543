"""Everything that a gateway reads and writes: ports, files, decoding, messages and uplinks."""
