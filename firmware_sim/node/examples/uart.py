"""A level ten times a second, and a burst of vibration each second, over a UART. Save it as main.py."""

import time
from array import array

from lampyr_node import Channel, Node
from machine import ADC, UART, Pin

LEVEL_PIN, VIBRATION_PIN, RATE_HZ = 26, 27, 2000  # a Pico's; on an ESP32, try 34 and 35

level, vibration = ADC(Pin(LEVEL_PIN)), ADC(Pin(VIBRATION_PIN))
channels = [Channel("level", "V", "H", scale=3.3 / 65535), Channel("vibration", type="H", rate_hz=RATE_HZ)]
uart = UART(1, 115200, tx=Pin(4), rx=Pin(5), timeout=100)  # with no timeout, a full buffer cuts frames short
node = Node(uart, "tank", channels, time.ticks_ms)
row, block = [0], array("H", bytes(2 * 1024))

while True:
    for _ in range(5):
        row[0] = level.read_u16()  # filling one list again and again leaves nothing to collect
        node.send(row)
        time.sleep_ms(100)
    due = time.ticks_us()
    for at in range(len(block)):
        while time.ticks_diff(time.ticks_us(), due) < 0:
            pass
        block[at] = vibration.read_u16()
        due = time.ticks_add(due, 1_000_000 // RATE_HZ)
    node.send_block("vibration", block)
