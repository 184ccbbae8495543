"""Against pymodbus's server, on two pseudo-terminals joined back to back."""

import asyncio
import os
import select
import struct
import threading
import time
import tomllib
import tty

import pytest
from pymodbus.server import ModbusSerialServer
from pymodbus.simulator import DataType, SimData, SimDevice

from gateway.config import load_config
from gateway.sources.inputs import Inputs, Wiring
from tests.support import eventually


def device(id):
    def words(*values):
        return [SimData(0, values=list(values), datatype=DataType.REGISTERS)]

    def bits(*values):
        return [SimData(0, values=[*values, *[False] * (16 - len(values))], datatype=DataType.BITS)]

    high, low = struct.unpack(">2H", struct.pack(">f", 230.5))
    return SimDevice(
        id, (bits(False, True), bits(True), words(2304, 0xFFFE, 1, 2, id), words(high, low, low, high))
    )


@pytest.fixture
def bus():
    """Units 1 and 2 answer. Requests to unit 9 are lost on the wire, and counted."""
    (near, ours), (far, theirs), done = os.openpty(), os.openpty(), threading.Event()
    tty.setraw(ours), tty.setraw(theirs)
    loop, state = asyncio.new_event_loop(), type("Bus", (), {"path": os.ttyname(ours), "lost": 0})

    def wire():
        while not done.is_set():
            for end in select.select([near, far], [], [], 0.02)[0]:
                data = os.read(end, 4096)
                if end == near and data[0] == 9:
                    state.lost += 1
                else:
                    os.write(near + far - end, data)

    async def serve():
        server = ModbusSerialServer([device(1), device(2)], port=os.ttyname(theirs), baudrate=115200)
        await server.serve_forever(background=True)
        return server

    threads = [threading.Thread(target=each, daemon=True) for each in (wire, loop.run_forever)]
    for thread in threads:
        thread.start()
    server = asyncio.run_coroutine_threadsafe(serve(), loop).result()
    yield state
    asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    done.set()
    for thread in threads:
        thread.join()
    for end in (near, ours, far, theirs):
        os.close(end)


def poll(bus, units, count):
    keys = {"path": bus.path, "baud": 115200, "every": "10ms", "timeout": "0.3s", "unit": units}
    inputs, batches = Inputs(load_config(None, {"modbus": [keys]}), Wiring(time.monotonic)), []
    inputs.start()
    eventually(lambda: batches.extend(inputs.read()) or sum(map(len, batches)) >= count)
    return batches + list(inputs.close())


def test_every_table_type_and_word_order(bus):
    reads = [
        ({"address": 0, "scale": 0.01, "name": "temp", "unit": "C"}, 23.04),
        ({"address": 1, "type": "int16"}, -2),
        ({"address": 2, "type": "uint32"}, 0x10002),
        ({"address": 2, "type": "int32", "word_order": "little"}, 0x20001),
        ({"address": 0, "table": "input", "type": "float32"}, 230.5),
        ({"address": 2, "table": "input", "type": "float32", "word_order": "little"}, 230.5),
        ({"address": 1, "table": "coil"}, 1),
        ({"address": 0, "table": "discrete"}, 1),
    ]
    batch = next(filter(len, poll(bus, [{"id": 1, "name": "meter", "read": [read for read, _ in reads]}], 1)))
    assert (batch.node, batch.values[0].tolist()) == ("meter", [value for _, value in reads])
    assert [(each.name, each.unit, each.kind) for each in batch.channels[::6]] == [
        ("temp", "C", "level"),
        ("coil1", "", "flag"),
    ]


def test_a_dead_unit_is_asked_seldom_and_a_refused_register_is_only_missing(bus, caplog):
    batches = poll(bus, [{"id": id, "read": [{"address": 4}, {"address": 900}]} for id in (1, 9, 2)], 120)
    assert {(each.node, str(each.values.tolist())) for each in batches if len(each)} == {
        ("unit1", "[[1.0, nan]]"),
        ("unit2", "[[2.0, nan]]"),
    }
    assert bus.lost < 12 < 50 < sum(each.quality.missing_frames for each in batches if each.node == "unit9")
    assert caplog.text.count(f"unit9 on {bus.path}: no answer") == 1
    assert "refuses holding 900" in caplog.text


def test_probe_reads_once_and_prints_a_section_that_loads(bus, lampyr):
    result = lampyr(
        "probe", bus.path, "--baud=115200", "--unit=2", "--read=input:0:float32", "--read=holding:4"
    )
    shown, _, section = result.stdout.partition("\n\n")
    assert shown == "input0 = 230.5, holding4 = 2"
    assert [each.type for each in load_config(None, tomllib.loads(section)).modbus[0].unit[0].read] == [
        "float32",
        "uint16",
    ]
    assert "no answer" in lampyr("probe", bus.path, "--unit=9").stderr
    assert "TABLE:ADDRESS" in lampyr("probe", bus.path, "--read=40001").stderr
    assert "no such port" in lampyr("probe", "/no/such/port", "--unit=1").stderr
