"""Write a batch to the other topic, in order, and return once the broker has all of it."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import MessageSizeTooLargeError, RecordListTooLargeError
from kafka.partitioner import murmur2

from consumer.tagging.outgoing import Outgoing, place_of
from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import Producer

BATCH_BYTES = 1 << 18
_ANSWER_MS, _DELIVERY_MS = 15_000, 30_000


class Writer:
    """After any error, make a new one."""

    def __init__(self, topic: Topic, source_partitions: int) -> None:
        with topic.explaining_errors():
            with closing(topic.admin()) as admin:
                topic.create_if_missing(admin, source_partitions)
            self._producer = Producer(
                **topic.client_settings(),
                enable_idempotence=True,
                acks="all",
                batch_size=BATCH_BYTES,
                max_in_flight_requests_per_connection=1,  # So a batch that must be split keeps its place.
                request_timeout_ms=_ANSWER_MS,
                delivery_timeout_ms=_DELIVERY_MS,
                max_block_ms=_ANSWER_MS,
                metrics_enabled=False,
            )
            try:
                count = len(self._producer.partitions_for(topic.name))
            except BaseException:
                self.close()
                raise
        self._topic, self._mirrors = topic, count == source_partitions
        self._partitions = [TopicPartition(topic.name, number) for number in range(count)]

    def write(self, messages: Sequence[Outgoing]) -> list[Outgoing]:
        """Returns those that were written with an error."""
        bad, sent = list[Outgoing](), list[tuple[Outgoing, Any]]()
        with self._topic.explaining_errors():
            for message in messages:
                sent.append((message, self._send(message)))
                if len(message.value or b"") > BATCH_BYTES:  # It may be refused, and none may overtake it.
                    bad += self._confirmed(sent)
                    sent.clear()
            return bad + self._confirmed(sent)

    def close(self) -> None:
        self._producer.abandon()

    def _send(self, message: Outgoing) -> Any:
        record = message.record
        number = record.partition if self._mirrors or record.key is None else murmur2(record.key) & 0x7FFFFFFF
        return self._producer.append(
            self._partitions[number % len(self._partitions)],
            record.timestamp if record.timestamp >= 0 else None,
            record.key,
            message.value,
            message.headers,
        )

    def _confirmed(self, sent: list[tuple[Outgoing, Any]]) -> list[Outgoing]:
        self._producer.send_now()
        written = (message if future.succeeded() else self._awaited(message, future) for message, future in sent)
        return [message for message in written if message.error]

    def _awaited(self, message: Outgoing, future: Any) -> Outgoing:
        try:
            future.get(timeout=2 * _DELIVERY_MS / 1000)
        except (MessageSizeTooLargeError, RecordListTooLargeError) as error:
            if (smaller := message.smaller()) is None:
                raise SlotstreamError(
                    f"topic {self._topic.name!r} has no room even for the key of {place_of(message.record)}; "
                    "raise its max.message.bytes"
                ) from error
            future = self._send(smaller)
            self._producer.send_now()
            return self._awaited(smaller, future)
        return message
