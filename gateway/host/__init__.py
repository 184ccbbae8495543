"""What the gateway asks of the machine that it runs on: its clocks, its name and its C library."""
