"""The MicroPython node library, and simulated devices that run it. Shares no code with the gateway."""

from firmware_sim import faults, scenarios
from firmware_sim.device import Device
from firmware_sim.links import PtyLink, SocketLink
from firmware_sim.node.lampyr_node import Channel
from firmware_sim.player import Player
from firmware_sim.scenario import Reading, Scenario, capture

__all__ = [
    "Channel",
    "Device",
    "Player",
    "PtyLink",
    "Reading",
    "Scenario",
    "SocketLink",
    "capture",
    "faults",
    "scenarios",
]
