"""A controller's status in Prometheus's text format."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class _StatusCollector(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        outages = [event["outage"] for event in status["events"] if event["outage"] is not None]
        gauges = {
            "running": ("Whether the controller runs", status["running"]),
            "opensm_running": ("Whether OpenSM runs", status["opensm"]),
            "safe": ("Whether the tables in force are proved safe and whole", bool(status["safe"])),
            "attention_items": ("The things that someone should look at", len(status["attention"])),
            "switches": ("The switches that are up", status["switches"]),
            "hosts": ("The host ports that are up", status["hosts"]),
            "held_cables": ("The cables that are held back because they keep dropping", len(status["held"])),
            "drained_parts": ("The cables and switches that are drained or being drained", len(status["drained"])),
            "load_ratio": ("The highest link load over the usual one", status["load_over_usual"]),
            "last_outage_seconds": (
                "From the first sign of the last fault until its repair",
                outages[-1] if outages else None,
            ),
            "last_audit_timestamp_seconds": ("When the switches' tables were last read back", status["last_audit"]),
            "status_timestamp_seconds": ("When these figures were taken", time.time()),
        }
        for name, (meaning, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"routegen_{name}", meaning, float(value))
        down = GaugeMetricFamily("routegen_down_parts", "The parts of the whole fabric that are down", labels=["kind"])
        for kind, parts in status["down"].items():
            down.add_metric([kind], len(parts))
        events = CounterMetricFamily("routegen_events", "The events since the first start", labels=["kind"])
        for kind in ("repaired", "refused", "failed", "notice"):
            events.add_metric([kind], status["event_counts"].get(kind, 0))
        yield from (down, events)


def metrics_text(status: Mapping[str, Any]) -> bytes:
    return generate_latest(_StatusCollector(status))
