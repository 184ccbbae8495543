"""A level and a switch ten times a second, over the board's own USB port. Save it as main.py."""

import sys
import time

from lampyr_node import Channel, Node
from machine import ADC, Pin

level, door = ADC(Pin(26)), Pin(15, Pin.IN, Pin.PULL_UP)  # a Pico's; on an ESP32, try 34 for the level
channels = [Channel("level", "V", "H", scale=3.3 / 65535), Channel("door", type="?")]
node = Node(sys.stdout.buffer, "tank", channels, time.ticks_ms)  # not sys.stdout, which changes line feeds
row = [0, 0]

while True:
    row[0], row[1] = level.read_u16(), door.value()
    node.send(row)  # with no host it is dropped, and counted in node.dropped
    time.sleep_ms(100)
