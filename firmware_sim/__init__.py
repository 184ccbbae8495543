"""The MicroPython node library, and simulated devices that run it. Shares no code with the gateway."""
