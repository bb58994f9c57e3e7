"""Prometheus metrics. Every label comes from a fixed set, whatever the events hold."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from consumer.history import Entry
from consumer.intake import Outcome, Receipt
from consumer.status import read_status
from policy.decision import EXPLANATIONS
from slotstream.errors import REJECTION_CODES

STAGES = ("store", "live", "update", "score", "publish", "catch_up")
_STAGE_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_RETRAIN_BUCKETS = (2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1800, 3600, 14400)


class Metrics:
    def __init__(self, state: Path) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_StatusCollector(state))

        def counter(name: str, help_text: str, *labels: str) -> Counter:
            return Counter(f"slotstream_{name}", help_text, labels, registry=registry)

        self._decisions = counter("decisions", "Decisions, by kind and reason.", "kind", "reason")
        self._events = counter("events", "Events read, by what became of them.", "outcome")
        self._rejections = counter("rejections", "Rejected events, by cause.", "reason")
        self._stages = Histogram(
            "slotstream_stage_duration_seconds",
            "Time that a batch spends in each stage.",
            ["stage"],
            buckets=_STAGE_BUCKETS,
            registry=registry,
        )
        self._retrains = Histogram(
            "slotstream_retrain_duration_seconds",
            "Time that a full retrain takes.",
            buckets=_RETRAIN_BUCKETS,
            registry=registry,
        )
        self.lag = Gauge("slotstream_lag_events", "Events in the source not yet read.", registry=registry)
        self.retraining = Gauge("slotstream_retraining", "1 while a retrain runs.", registry=registry)
        # A series that starts at zero shows its first increase.
        for kind, reason in EXPLANATIONS:
            self._decisions.labels(kind, reason)
        for metric, values in (
            (self._events, Outcome),
            (self._rejections, REJECTION_CODES),
            (self._stages, STAGES),
        ):
            for value in values:
                metric.labels(value)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self._stages.labels(stage).time()

    def time_retrain(self, seconds: float) -> None:
        self._retrains.observe(seconds)

    def count_events(self, receipt: Receipt) -> None:
        for outcome, count in receipt.outcomes.items():
            self._events.labels(outcome).inc(count)
        for _, error in receipt.rejected:
            self._rejections.labels(error.code).inc()

    def count_decision(self, entry: Entry) -> None:
        self._decisions.labels(entry.kind, entry.reason).inc()


class _StatusCollector(Collector):
    """Gauges read from the store at each scrape, so they agree with `status` and survive a restart."""

    def __init__(self, state: Path) -> None:
        self._state = state

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = read_status(self._state)
        low, high = status["reservoir_f1_interval"] or (None, None)
        for name, value, help_text in (
            ("served_version", status["version"], "Version of the checkpoint being served."),
            ("examples", status["examples"], "Stored examples, held-out ones included."),
            ("held_out_examples", status["held_out"], "Examples kept out of training."),
            ("reservoir_f1", status["reservoir_f1"], "The served model's F1 on the reservoir, 0 to 100."),
            ("reservoir_f1_low", low, "Low end of the 95% interval of reservoir F1."),
            ("reservoir_f1_high", high, "High end of the 95% interval of reservoir F1."),
            ("reference_f1", status["reference_f1"], "The F1 that a loss is measured from."),
            ("live_f1", status["live_f1"], "F1 on the newest texts, before they were learned."),
            ("epsilon", status["epsilon"], "F1 points that may be lost."),
            ("refusals_in_a_row", status["refusals"], "Updates refused since one was last published."),
        ):
            # Without evidence there is no sample: zero would read as a broken model.
            yield GaugeMetricFamily(f"slotstream_{name}", help_text, value)
