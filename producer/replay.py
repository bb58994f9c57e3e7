"""Send events to a topic or a followed file, in a chosen order and at a chosen rate."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import TopicAlreadyExistsError

from slotstream.broker import TIMEOUT_MS, Topic
from slotstream.events import Event, encode

_MOST_UNCONFIRMED = 10_000


def paced(events: Iterable[Event], per_second: float) -> Iterator[Event]:
    started = time.monotonic()
    for number, event in enumerate(events):
        time.sleep(max(0, started + number / per_second - time.monotonic()))
        yield event


def append_to_file(events: Iterable[Event], path: Path, delivered: Callable[[], None]) -> None:
    with path.open("a+b", buffering=0) as file:
        if file.tell():
            file.seek(-1, 2)
            if file.read(1) != b"\n":  # Else the first event would join the file's last line.
                file.write(b"\n")
        for event in events:
            file.write(encode(event) + b"\n")
            delivered()


def send_to_topic(
    events: Iterable[Event], topic: Topic, partitions: int, delivered: Callable[[], None]
) -> None:
    """Returns once the broker has confirmed every event. `flush` alone would hide a failed send."""
    with topic.explaining_errors():
        _create_if_missing(topic, partitions)
        settings = {"enable_idempotence": True, "acks": "all", "linger_ms": 5, "batch_size": 1 << 17}
        producer = KafkaProducer(**topic.client_settings(), **settings)
        unconfirmed = deque[Any]()

        def confirm(leaving: int) -> None:
            while unconfirmed and (len(unconfirmed) > leaving or unconfirmed[0].is_done):
                unconfirmed.popleft().get()
                delivered()

        try:
            for event in events:
                # Kafka keeps order only within a partition, so events about one example share a key.
                unconfirmed.append(producer.send(topic.name, encode(event), event.key.encode()))
                confirm(leaving=_MOST_UNCONFIRMED)
            confirm(leaving=0)
        finally:
            producer.close(timeout=0 if unconfirmed else TIMEOUT_MS / 1000)


def _create_if_missing(topic: Topic, partitions: int) -> None:
    with closing(KafkaAdminClient(**topic.client_settings())) as admin:
        if topic.name not in admin.list_topics():
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({topic.name: {"num_partitions": partitions}}, wait_for_metadata=True)
