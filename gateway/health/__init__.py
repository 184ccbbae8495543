"""How the gateway is doing, for people, Prometheus, systemd and the journal."""
