"""Send events to a topic or a followed file, in a chosen order and at a chosen rate."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kafka import KafkaProducer
from kafka.partitioner import murmur2

from producer import avro
from slotstream.broker import TIMEOUT_MS, Topic
from slotstream.events import Event, encode
from slotstream.utterance import digest

_MOST_UNCONFIRMED = 10_000

Send = Callable[[Iterable[Event], Callable[[], None]], None]
"""Takes the events, and what to call as each is delivered."""


def paced(events: Iterable[Event], per_second: float) -> Iterator[Event]:
    started = time.monotonic()
    for number, event in enumerate(events):
        time.sleep(max(0, started + number / per_second - time.monotonic()))
        yield event


def append_to_file(events: Iterable[Event], path: Path, delivered: Callable[[], None]) -> None:
    """Returns once they are on the disk."""
    with path.open("a+b") as file:  # Without a buffer, a write to a full disk may be cut short with no error.
        if file.tell():
            file.seek(-1, 2)
            if file.read(1) != b"\n":  # Else the first event would join the file's last line.
                file.write(b"\n")
        for event in events:
            file.write(encode(event) + b"\n")
            file.flush()
            delivered()
        if path.is_file():
            os.fsync(file.fileno())


@contextmanager
def appending(path: Path) -> Iterator[Send]:
    """The file is opened each time, since it may have been rotated."""
    path.open("ab").close()
    yield lambda events, delivered: append_to_file(events, path, delivered)


def send_to_topic(
    events: Iterable[Event], topic: Topic, partitions: int, delivered: Callable[[], None]
) -> None:
    with sending(topic, partitions) as send:
        send(events, delivered)


@contextmanager
def sending(topic: Topic, partitions: int) -> Iterator[Send]:
    """Each call returns once the broker has confirmed its events. `flush` alone would hide a failed send."""
    as_value = avro.encoder(topic.registry, topic.name) if topic.registry else encode
    unconfirmed = deque[Any]()

    def send(events: Iterable[Event], delivered: Callable[[], None]) -> None:
        def confirm(leaving: int) -> None:
            while unconfirmed and (len(unconfirmed) > leaving or unconfirmed[0].is_done):
                unconfirmed.popleft().get()
                delivered()

        with topic.explaining_errors():
            for event in events:
                key, partition = _address(event, lambda: len(producer.partitions_for(topic.name)))
                unconfirmed.append(producer.send(topic.name, as_value(event), key, partition=partition))
                confirm(leaving=_MOST_UNCONFIRMED)
            confirm(leaving=0)

    with topic.explaining_errors():
        with closing(topic.admin()) as admin:
            topic.create_if_missing(admin, partitions)
        settings = {"enable_idempotence": True, "acks": "all", "linger_ms": 5, "batch_size": 1 << 17}
        producer = KafkaProducer(**topic.client_settings(), **settings)
    try:
        yield send
    finally:
        with topic.explaining_errors():
            producer.close(timeout=0 if unconfirmed else TIMEOUT_MS / 1000)


def _address(event: Event, partitions: Callable[[], int]) -> tuple[bytes, int | None]:
    """Kafka keeps order only within a partition, so events about one example share a key.

    A row's number is not enough for a key: compaction would let one file's rows replace another's.
    They still go where the number alone would, and so stay in order with a correction or deletion by id.
    """
    key = event.key.encode()
    if not event.numbered:
        return key, None
    return key + b"-" + digest(event.utterance.text).hex().encode(), (
        murmur2(key) & 0x7FFFFFFF
    ) % partitions()
