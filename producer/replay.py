"""Send events to a topic or a followed file, in a chosen order and at a chosen rate."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from kafka import KafkaProducer
from kafka.errors import RetriableError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code
from kafka.partitioner import murmur2

from producer import avro
from slotstream.broker import TIMEOUT_MS, Topic
from slotstream.events import Event, encode
from slotstream.utterance import digest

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
    as_value = avro.encoder(topic.registry, topic.name) if topic.registry else encode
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
                key, partition = _address(event, lambda: len(producer.partitions_for(topic.name)))
                unconfirmed.append(producer.send(topic.name, as_value(event), key, partition=partition))
                confirm(leaving=_MOST_UNCONFIRMED)
            confirm(leaving=0)
        finally:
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


def _create_if_missing(topic: Topic, partitions: int) -> None:
    with closing(topic.admin()) as admin:
        error = for_code(topic.describe(admin)["error_code"])
        if error is UnknownTopicOrPartitionError:
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({topic.name: {"num_partitions": partitions}}, wait_for_metadata=True)
        elif error.errno and not issubclass(error, RetriableError):
            raise error
