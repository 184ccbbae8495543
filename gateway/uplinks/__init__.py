"""Carries the outbox to its receivers: a courier for each, over MQTT, HTTP or files."""
