"""The gateway's status for Prometheus."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.errors import GatewayError
from gateway.health.status import Status

try:
    from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from prometheus_client.registry import Collector
except ImportError as error:
    raise GatewayError("metrics need an extra: in Lampyr's checkout, run pip install '.[metrics]'") from error

_COUNTERS = {
    "ports": ("bytes",),
    "nodes": ("rows", "rejected", "missing_frames"),
    "uplinks": ("lost", "refused"),
}
_GAUGES = {
    "ports": ("open",),
    "nodes": ("rate_hz", "stale", "mode", "learning"),
    "uplinks": ("backlog", "delivered_at"),
}


class _Metrics(Collector):
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield GaugeMetricFamily("lampyr_problems", "As lampyr status lists them", len(status["problems"]))
        for family, keys in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for part, key in [(each, key) for each in keys for key in keys[each]]:
                metric = family(
                    f"lampyr_{part[:-1]}_{key}", f"{key}, as in lampyr status --json", labels=[part[:-1]]
                )
                for name, each in status[part].items():
                    if each[key] is not None:
                        metric.add_metric([name], each[key])
                yield metric


@contextmanager
def serving(host: str, port: int, status: Callable[[], Status]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Metrics(status))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise GatewayError(
            f"metrics: cannot listen on {host}:{port}: {error.strerror}; choose another"
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
