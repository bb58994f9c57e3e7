"""Write messages to the other topic, in order, and return once the broker has them all."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.partitioner import murmur2

from consumer.tagging.outgoing import Outgoing, place_of
from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import TOO_LARGE, Producer, SentBatch

BATCH_BYTES = 1 << 19
_ANSWER_MS, _DELIVERY_MS = 15_000, 30_000


class Writer:
    """Each partition has one batch on its way at a time, so nothing overtakes one that is refused.

    After any error, make a new one.
    """

    def __init__(self, topic: Topic, source_partitions: int) -> None:
        self._topic, self._batch_bytes = topic, BATCH_BYTES
        with topic.explaining_errors():
            with closing(topic.admin()) as admin:
                topic.create_if_missing(admin, source_partitions)
            self._partitions = self._connect()
        self._mirrors = self._partitions == source_partitions

    def write(self, messages: Sequence[Outgoing]) -> list[Outgoing]:
        """Returns those that were written with an error."""
        waiting, bad = defaultdict[int, deque[Outgoing]](deque), list[Outgoing]()
        for message in messages:
            waiting[self._partition_for(message.record)].append(message)
        with self._topic.explaining_errors():
            while sent := [(queue, self._send(number, queue)) for number, queue in waiting.items() if queue]:
                were_taken = [self._settle(queue, batch, bad) for queue, batch in sent]
                if not all(were_taken):  # The refused batch has used up its sequence numbers.
                    self.close()
                    self._connect()
        return bad

    def close(self) -> None:
        self._producer.abandon()

    def _connect(self) -> int:
        """Returns how many partitions the topic has."""
        self._producer = Producer(
            **self._topic.client_settings(),
            enable_idempotence=True,
            acks="all",
            request_timeout_ms=_ANSWER_MS,
            delivery_timeout_ms=_DELIVERY_MS,
            max_block_ms=_ANSWER_MS,
            metrics_enabled=False,
        )
        try:
            return len(self._producer.partitions_for(self._topic.name))
        except BaseException:
            self.close()
            raise

    def _partition_for(self, record: Any) -> int:
        number = record.partition if self._mirrors or record.key is None else murmur2(record.key) & 0x7FFFFFFF
        return int(number) % self._partitions

    def _send(self, number: int, queue: deque[Outgoing]) -> SentBatch:
        records = ((each.record.timestamp, each.record.key, each.value, each.headers) for each in queue)
        return self._producer.send_batch(TopicPartition(self._topic.name, number), records, self._batch_bytes)

    def _settle(self, queue: deque[Outgoing], batch: SentBatch, bad: list[Outgoing]) -> bool:
        """Returns whether the broker took the batch. If it did not, the next try is smaller."""
        try:
            batch.future.get(timeout=2 * _DELIVERY_MS / 1000)
        except TOO_LARGE as error:
            if batch.records > 1:
                self._batch_bytes = batch.size // 2
            elif smaller := queue[0].smaller():
                queue[0] = smaller
            else:
                raise SlotstreamError(
                    f"topic {self._topic.name!r} cannot take even the key of {place_of(queue[0].record)}; "
                    "raise its max.message.bytes"
                ) from error
            return False
        bad += [message for _ in range(batch.records) if (message := queue.popleft()).error]
        return True
