"""Receives from an MQTT broker, in a session that outlasts the collector, and acknowledges only after a commit."""

import logging
import socket
import zlib
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from gateway.messages import wire
from gateway.uplinks.network import tls_context
from gateway.uplinks.settings import Uplink
from lampyr.collector.receiving.intake import Intake
from lampyr.collector.receiving.payloads import Payload, Refusal, read_payload
from lampyr.collector.settings import Settings
from lampyr.collector.storage.database import Database

log = logging.getLogger("lampyr.collector")

_SESSION_S = 7 * 86400
_IN_FLIGHT = 1000


class BrokerLink:
    """Collectors on one PostgreSQL database share a subscription. `on_connect` is called at each connection."""

    def __init__(
        self,
        broker: Uplink,
        settings: Settings,
        database: Database,
        intake: Intake,
        on_connect: Callable[[], None],
    ) -> None:
        self._broker, self._prefix, self._intake, self._on_connect = (
            broker,
            settings.prefix,
            intake,
            on_connect,
        )
        self._share = f"$share/lampyr-{database.id}/" if database.is_shared else ""
        self.trouble, self._connection = "not connected yet", 0
        own = (
            f"-{zlib.crc32(f'{socket.gethostname()} {settings.host} {settings.port}'.encode()):08x}"
            * database.is_shared
        )
        client_id = broker.config.client_id or f"lampyr-{database.id}{own}"
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5, manual_ack=True
        )
        client.on_connect, client.on_subscribe, client.on_message = (
            self._connected,
            self._subscribed,
            self._received,
        )
        client.on_connect_fail = lambda *_: self._complain("cannot connect")
        client.on_disconnect = lambda *_: self._complain(self.trouble or "the connection was lost")
        client.reconnect_delay_set(1, 30)
        if user := unquote(broker.url.username or ""):
            client.username_pw_set(user, broker.secret())
        if broker.secure:
            client.tls_set_context(tls_context(broker))

    def start(self) -> None:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval, properties.ReceiveMaximum = _SESSION_S, _IN_FLIGHT
        self._client.connect_async(*self._broker.address, clean_start=False, properties=properties)
        self._client.loop_start()

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()

    def ask(self, gateway: str, request: bytes) -> None:
        self._client.publish(f"{self._prefix}/{gateway}/request", request)

    def _connected(self, client: paho.Client, _: Any, __: Any, code: Any, ___: Any) -> None:
        self._connection += 1
        if code.is_failure:
            self._complain(f"the broker refused the connection: {code}")
        else:  # a shared subscription gets no retained messages
            client.subscribe([(f"{self._share}{self._prefix}/+/data", 1), (f"{self._prefix}/+/status", 1)])

    def _subscribed(self, _: Any, __: Any, ___: Any, codes: Any, ____: Any) -> None:
        if failed := [code for code in codes if code.is_failure]:
            self._complain(f"the broker refused the subscription: {failed[0]}")
            return
        log.info("Receiving from %s", self._broker.name)
        self.trouble = ""
        self._on_connect()

    def _received(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        def acknowledge(_: object = None) -> None:
            if connection == self._connection:  # on a later one, the number may be another message's
                client.ack(message.mid, message.qos)

        connection = self._connection
        sender, _, topic = message.topic.removeprefix(f"{self._prefix}/").partition("/")
        if not message.payload:  # someone has cleared a retained status
            return acknowledge()
        try:
            messages = read_payload(bytes(message.payload))
            if any(each.gateway != sender for each in messages):
                raise Refusal("it names another gateway than its topic does")
            if (topic == "status") != all(isinstance(each, wire.StatusMessage) for each in messages):
                raise Refusal("it is on the wrong topic for its kind")
        except Refusal as refusal:
            self._intake.note_refusal(refusal, ascii(message.topic[:80]), unread=True)
            return acknowledge()
        return self._intake.submit(Payload(messages, "mqtt", message.retain), wait=True).add_done_callback(
            acknowledge
        )

    def _complain(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s: %s. It will be tried again", self._broker.name, trouble)
        self.trouble = trouble
