"""Prometheus metrics. Every label has a bounded set of values, whatever the events hold."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumer.status import Reports, worst
from consumer.store.history import Entry
from consumer.store.receipt import Outcome, Receipt
from policy.decision import EXPLANATIONS
from slotstream.errors import REJECTION_CODES, NoModel
from slotstream.utterance import Prediction

STAGES = ("store", "live", "update", "score", "publish", "catch_up")
WORST_SLOTS, MOST_SLOT_NAMES, OTHER_SLOTS = 10, 100, "(other slots)"
UNSURE_BELOW = 0.5  # Confidences are calibrated, so this is where an answer is as likely wrong as right.
_LATER_GAUGES = {  # A replica may follow an older daemon, whose status lacks these.
    "reservoir_intent_accuracy": "The served model's intent accuracy on the reservoir, 0 to 100.",
    "reference_intent_accuracy": "The intent accuracy that a loss is measured from.",
    "live_intent_accuracy": "Intent accuracy on the newest texts, before they were learned.",
    "test_f1": "The served model's F1 on the user's test set.",
    "test_intent_accuracy": "The served model's intent accuracy on the user's test set.",
    "suspects": "Events that are held back until they are accepted or discarded.",
    "truncations": "Times that Kafka dropped the end of a partition, as in an unclean leader election.",
}
_QUERY_CODES = ("200", "401", "403", "413", "422", "429", "499", "500", "503")
_STAGE_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_RETRAIN_BUCKETS = (2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1800, 3600, 14400)
_QUERY_BUCKETS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics(Collector):
    def __init__(self, reports: Reports) -> None:
        prometheus_client.disable_created_metrics()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._reports, self._gauges = reports, _StatusGauges(reports.state)
        self._decisions = self._counter("decisions", "Decisions, by kind and reason.", "kind", "reason")
        self._events = self._counter("events", "Events read, by what became of them.", "outcome")
        self._rejections = self._counter("rejections", "Rejected events, by cause.", "reason")
        self._queries = self._counter("queries", "Requests to tag texts, by status code.", "code")
        self._texts = self._counter("query_texts", "Texts tagged for requests.")
        self._out_of_scope = self._counter("query_texts_out_of_scope", "Those like nothing that was learned.")
        self._unsure = self._counter(
            "query_texts_unsure", f"Those whose intent, or some span, has a confidence under {UNSURE_BELOW}."
        )
        self._fallbacks = self._counter("cluster_fallbacks", "Retrains that left Ray for this machine.")
        self._stages = self._timer(
            "stage", "Time that a batch spends in each stage.", _STAGE_BUCKETS, "stage"
        )
        self._retrains = self._timer("retrain", "Time that a full retrain takes.", _RETRAIN_BUCKETS)
        self._query_times = self._timer("query", "Time to answer a request to tag texts.", _QUERY_BUCKETS)
        # A series that starts at zero shows its first increase.
        for kind, reason in EXPLANATIONS:
            self._decisions.labels(kind, reason)
        for metric, values in (
            (self._events, Outcome),
            (self._rejections, REJECTION_CODES),
            (self._queries, _QUERY_CODES),
            (self._stages, STAGES),
        ):
            for value in values:
                metric.labels(value)

    def collect(self) -> Iterator[Metric]:
        """Each sample is labelled with the model's name, so that one Prometheus can tell many apart."""
        families, name = list(self._registry.collect()), ""
        with suppress(NoModel):  # A replica that has loaded nothing yet.
            status = self._reports.status()
            families, name = [*families, *self._gauges.of(status)], status["name"]
        for family in families:
            family.samples = [each._replace(labels=each.labels | {"model": name}) for each in family.samples]
            yield family

    def watch(self, name: str, help_text: str, read: Callable[[], float]) -> None:
        Gauge(f"slotstream_{name}", help_text, registry=self._registry).set_function(read)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self._stages.labels(stage).time()

    def time_retrain(self, seconds: float) -> None:
        self._retrains.observe(seconds)

    def count_fallback(self) -> None:
        self._fallbacks.inc()

    def count_events(self, receipt: Receipt) -> None:
        for outcome, count in receipt.outcomes.items():
            self._events.labels(outcome).inc(count)
        for _, error in receipt.rejected:
            self._rejections.labels(error.code).inc()

    def count_decision(self, entry: Entry) -> None:
        self._decisions.labels(entry.kind, entry.reason).inc()

    def count_query(self, code: int, answers: Sequence[Prediction], seconds: float) -> None:
        self._queries.labels(code).inc()
        if code == 200:
            self._texts.inc(len(answers))
            self._out_of_scope.inc(sum(each.out_of_scope for each in answers))
            self._unsure.inc(sum(map(_is_unsure, answers)))
            self._query_times.observe(seconds)

    def _counter(self, name: str, help_text: str, *labels: str) -> Counter:
        return Counter(f"slotstream_{name}", help_text, labels, registry=self._registry)

    def _timer(self, name: str, help_text: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(
            f"slotstream_{name}_duration_seconds", help_text, labels, buckets=buckets, registry=self._registry
        )


class _StatusGauges:
    """They are read at each scrape, so they agree with `status` and survive a restart."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._slot_names: set[str] = set()

    def of(self, status: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
        low, high = status["reservoir_f1_interval"] or (None, None)
        published = status["published_at"] and datetime.fromisoformat(status["published_at"]).timestamp()
        for name, value, help_text in (
            ("served_version", status["version"], "Version of the checkpoint being served."),
            ("served_since_timestamp_seconds", published, "When that version was published."),
            ("held", status["held"], "1 while a rollback holds that version."),
            ("lost_events", status["lost_events"], "Events that retention took before they were read."),
            ("examples", status["examples"], "Stored examples, held-out ones included."),
            ("held_out_examples", status["held_out"], "Examples kept out of training."),
            ("reservoir_f1", status["reservoir_f1"], "The served model's F1 on the reservoir, 0 to 100."),
            ("reservoir_f1_low", low, "Low end of the 95% interval of reservoir F1."),
            ("reservoir_f1_high", high, "High end of the 95% interval of reservoir F1."),
            ("reference_f1", status["reference_f1"], "The F1 that a loss is measured from."),
            ("live_f1", status["live_f1"], "F1 on the newest texts, before they were learned."),
            *((name, status.get(name), words) for name, words in _LATER_GAUGES.items()),
            ("epsilon", status["epsilon"], "F1 points that may be lost."),
            ("refusals_in_a_row", status["refusals"], "Updates refused since one was last published."),
            (
                "estimated_saved_seconds",
                status["estimated_saved_seconds"],
                "Against retraining on every batch.",
            ),
            ("state_bytes", _size(self._state), "Size of the state folder."),
            ("disk_free_bytes", shutil.disk_usage(self._state).free, "Room left on the state folder's disk."),
        ):
            # Without evidence there is no sample: zero would read as a broken model.
            yield GaugeMetricFamily(f"slotstream_{name}", help_text, value)
        yield self._worst_slots(status["slots"])

    def _worst_slots(self, slots: dict[str, Any]) -> GaugeMetricFamily:
        """Names are bounded over the process's life too, since Prometheus keeps each that it has seen."""
        shown: dict[str, float] = {}
        for name in worst(slots, WORST_SLOTS):
            if len(self._slot_names) < MOST_SLOT_NAMES:
                self._slot_names.add(name)
            shown.setdefault(name if name in self._slot_names else OTHER_SLOTS, slots[name]["f1"])
        family = GaugeMetricFamily("slotstream_slot_f1", "Reservoir F1 of the worst slots.", labels=["slot"])
        for name, points in shown.items():
            family.add_metric([name], points)
        return family


def _is_unsure(answer: Prediction) -> bool:
    if answer.intent_confidence is not None and answer.intent_confidence < UNSURE_BELOW:
        return True
    return any(span.confidence < UNSURE_BELOW for span in answer.spans)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # Checkpoints are pruned as we look.
                total += Path(parent, name).stat().st_size
    return total
