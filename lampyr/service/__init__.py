"""Installing the gateway as a systemd service."""
