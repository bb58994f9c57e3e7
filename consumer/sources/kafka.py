"""Read every partition of one Kafka topic. The store holds the offsets; Kafka's copy is for lag tools."""

import logging
import math
import time
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    OffsetOutOfRangeError,
    RetriableError,
    UnknownTopicOrPartitionError,
    for_code,
)

from consumer.store.database import Store
from consumer.store.records import KafkaCursor, kafka_cursor
from slotstream.broker import Refused, Topic
from slotstream.events import Row, decode_row

log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 5.0
_PROBE_MS = 3000
_MOST_FAILED_STARTS = 6  # With something listening that does not answer as Kafka does.


class KafkaSource:
    """Partitions are assigned, not subscribed to: one model needs them all, and no rebalance can drop one.

    It waits for a broker that is down. With `patience`, it waits only so many seconds for the first answer.
    """

    def __init__(self, topic: Topic, group: str, patience: float = math.inf) -> None:
        self._cursor = kafka_cursor(topic.name)
        self.name = self._cursor.name
        self.lag, self.connected = 0, True
        self._topic = topic
        self._topic_id: str | None = None
        self._offsets: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._looked_at = -math.inf
        self._missing, self._lost = False, 0
        self._group, self._settings = group, topic.client_settings()
        self._give_up_at, self._failed_starts = time.monotonic() + patience, 0
        self._admin: Any = None
        self._consumer: Any = None

    def resume(self, store: Store) -> None:
        cursor = self._cursor.read(store)
        self._topic_id, self._offsets, self._lost = cursor.topic_id, cursor.offsets.copy(), cursor.lost
        self._ends, self._looked_at = {}, -math.inf

    def save_cursor(self, store: Store) -> None:
        self._cursor.write(store, KafkaCursor(self._topic_id, self._offsets, self._lost))

    def poll(self, limit: int, seconds: float) -> list[Row]:
        with self._topic.explaining_errors():
            if time.monotonic() - self._looked_at >= _LOOK_EVERY_SECONDS:
                self._look()
            if not self._ends:
                time.sleep(seconds)
                return []
            try:
                fetched = self._consumer.poll(timeout_ms=seconds * 1000, max_records=limit)
            except OffsetOutOfRangeError:
                self._look()
                return []
        rows = []
        for partition, records in fetched.items():
            source = f"{partition.topic}[{partition.partition}]"
            for record in records:
                key = None if record.key is None else blake2b(record.key, digest_size=16).digest()
                if record.value is None:
                    row = Row(source, record.offset, None, message_key=key)
                else:
                    row = decode_row(source, record.offset, record.value, key)
                rows.append(row.at(record.timestamp / 1000 if record.timestamp > 0 else None))
            self._offsets[partition.partition] = records[-1].offset + 1
        self._measure_lag()
        return rows

    def acknowledge(self) -> None:
        if self.connected and self._ends:
            with suppress(KafkaError):  # Nothing that we do depends on it.
                self._consumer.commit_async(self._to_commit())

    def is_caught_up(self) -> bool:
        if self.lag or not self._ends:
            return False
        with self._topic.explaining_errors():
            self._look()
        return self.connected and bool(self._ends) and not self.lag

    def close(self) -> None:
        if self._consumer:
            self._consumer.close(autocommit=False, timeout_ms=_PROBE_MS)
        if self._admin:
            self._admin.close()

    def _connect(self) -> None:
        if not self._topic.is_listening():
            raise KafkaTimeoutError
        self._failed_starts += 1
        self._admin = self._admin or KafkaAdminClient(**self._settings, request_timeout_ms=_PROBE_MS)
        self._consumer = KafkaConsumer(
            **self._settings,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # The only choice that tells us when retention has passed us.
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            reconnect_backoff_max_ms=2000,
            metrics_enabled=False,
        )

    def _to_commit(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {self._partition(number): OffsetAndMetadata(self._offsets[number]) for number in self._ends}

    def _partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._topic.name, number)

    def _measure_lag(self) -> None:
        """By position, since transactions and compaction leave offsets that hold no event."""
        self.lag = 0
        for number, end in self._ends.items():
            if self._offsets[number] < end and self.connected:
                position = self._consumer.position(self._partition(number), timeout_ms=_PROBE_MS)
                self.lag += max(0, end - (position or self._offsets[number]))

    def _look(self) -> None:
        """See what has become of the topic. An empty poll cannot tell a quiet broker from a dead one."""
        try:
            if self._consumer is None:
                self._connect()
            self._follow_topic()
        except (RetriableError, KeyError):  # kafka-python raises KeyError for a partition with no leader yet.
            why = self._topic.why_unanswered()
            hopeless = isinstance(why, Refused) or self._failed_starts >= _MOST_FAILED_STARTS
            if self._consumer is None and (hopeless or time.monotonic() > self._give_up_at):
                raise why from None
            if self.connected:
                log.warning("Waiting: %s", why)
            self.connected = False
        else:
            if not self.connected:
                log.info("Kafka at %s is back", self._topic.servers)
            self.connected = True
            self._measure_lag()
        self._looked_at = time.monotonic() - (0 if self._ends and self.connected else _LOOK_EVERY_SECONDS - 1)

    def _follow_topic(self) -> None:
        name = self._topic.name
        (description,) = self._admin.describe_topics([name])
        was_missing, self._missing = (
            self._missing,
            description["error_code"] == UnknownTopicOrPartitionError.errno,
        )
        if self._missing:
            if not was_missing:
                log.warning("Topic %r does not exist; waiting for it", name)
            self._ends = {}
            return
        if description["error_code"]:
            raise for_code(description["error_code"])(name)
        if self._topic_id not in (None, str(description["topic_id"])):
            log.warning("Topic %r was recreated; reading it from the start", name)
            self._offsets, self._ends = {}, {}
            self._consumer.unsubscribe()
        self._topic_id = str(description["topic_id"])
        partitions = [self._partition(each["partition_index"]) for each in description["partitions"]]
        firsts = self._consumer.beginning_offsets(partitions, timeout_ms=_PROBE_MS)
        ends = self._consumer.end_offsets(partitions, timeout_ms=_PROBE_MS)
        if len(partitions) != len(self._ends):
            self._consumer.assign(partitions)
        for partition in partitions:
            self._place(partition, firsts[partition], ends[partition])
        self._ends = {partition.partition: end for partition, end in ends.items()}

    def _place(self, partition: TopicPartition, first: int, end: int) -> None:
        number = partition.partition
        offset = self._offsets.setdefault(number, first)
        if offset < first:
            log.error("Retention took up to %d unread events from %s[%d]", first - offset, *partition)
            self._lost += first - offset
        elif offset > end:
            log.warning("%s[%d] now ends before our offset; reading it from the start", *partition)
        elif number in self._ends:
            return
        else:
            first = offset
        self._offsets[number] = first
        self._consumer.seek(partition, first)
