"""kafka-python's clients, mended where they would skip events or leak. Only this file uses their insides."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer.subscription_state import TopicPartitionState
from kafka.errors import KafkaError, LogTruncationError, MessageSizeTooLargeError, RecordListTooLargeError
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from slotstream.errors import SlotstreamError

JOIN_MS, _LEAVE_MS = 60_000, 2000
_Record = tuple[int, bytes | None, bytes | None, list[tuple[str, bytes | None]]]
"""Its time, key, value and headers."""


class _Client:
    _client: Any

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except KafkaError:
            if hasattr(self, "_client"):  # Its thread would go on trying.
                self._client.close()
            raise
        # The setting of this name never reaches the requests, so a deleted topic would be made again.
        self._client.cluster.config["allow_auto_create_topics"] = False


class Admin(_Client, KafkaAdminClient):  # type: ignore[misc]
    def addresses(self) -> dict[int, str]:
        """Where each broker tells its clients to reach it."""
        return {each.node_id: f"{each.host}:{each.port}" for each in self._client.cluster.brokers()}

    def learn_addresses(self) -> None:
        """By itself it would take five minutes to hear of a broker that has joined."""
        self._manager.run(self._client.cluster.refresh_metadata)


class Consumer(_Client, KafkaConsumer):  # type: ignore[misc]
    """Its positions hold the leader epoch of the last record, by which a broker sees a truncated log."""

    def start_at(self, positions: dict[TopicPartition, OffsetAndMetadata]) -> None:
        self.assign(list(positions))
        for partition, position in positions.items():
            state = self._subscription.assignment[partition] = _Partition()
            state.seek(position)

    def positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Past the offsets that hold no event, such as the end of a transaction. It never waits."""
        states = dict(self._subscription.assignment)
        if lost := [partition for partition, state in states.items() if state.has_lost_its_epoch]:
            raise LogTruncationError(dict.fromkeys(lost))
        return {partition: state.position for partition, state in states.items()}


class Member(_Client, KafkaConsumer):  # type: ignore[misc]
    """A consumer in a group. Its `poll` waits for a join to end, however short its own timeout."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.lost_places: list[tuple[TopicPartition, int]] = []
        """Offsets that the broker no longer had. kafka-python moves on from them without a word."""
        keep_up, reset = self._coordinator.poll, self._subscription.request_offset_reset

        def keep_up_patiently(timeout_ms: float) -> bool:
            """A join that ended between two polls would be thrown away, and so again each time."""
            if not keep_up(timeout_ms=JOIN_MS):
                raise SlotstreamError(
                    f"group {settings['group_id']!r} could not be joined; with fewer than three brokers, "
                    "check their offsets.topic.replication.factor"
                )
            return True

        def note_and_reset(partition: TopicPartition) -> None:
            if position := self._subscription.assignment[partition].position:
                self.lost_places.append((partition, position.offset))
            reset(partition)

        self._coordinator.poll, self._subscription.request_offset_reset = keep_up_patiently, note_and_reset

    def consumed(self) -> dict[TopicPartition, OffsetAndMetadata]:
        """Just past all that `poll` has returned, and past the ends of transactions."""
        return dict(self._subscription.all_consumed_offsets())

    def group_offsets(self, partitions: list[TopicPartition], timeout_ms: int) -> dict[TopicPartition, int]:
        found = self._coordinator.fetch_committed_offsets(partitions, timeout_ms=timeout_ms)
        return {partition: each.offset for partition, each in found.items()}

    def leave(self) -> None:
        with suppress(KafkaError):
            self.close(autocommit=False, timeout_ms=_LEAVE_MS)


class SentBatch(NamedTuple):
    records: int
    size: int
    future: Any


TOO_LARGE = MessageSizeTooLargeError, RecordListTooLargeError


class Producer(KafkaProducer):  # type: ignore[misc]
    """It takes whole batches. `send` costs several times as much, and fails on a header that is null."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._metadata.config["allow_auto_create_topics"] = False
        self._sender._can_split = lambda *_: False  # A batch that is too large is the caller's to split.
        # It would count as fatal, and other partitions' batches would fail with it, though they were written.
        if manager := self._transaction_manager:
            fail = manager.transition_to_fatal_error
            manager.transition_to_fatal_error = lambda error: isinstance(error, TOO_LARGE) or fail(error)

    def send_batch(self, partition: TopicPartition, records: Iterable[_Record], most_bytes: int) -> SentBatch:
        """As many as fit, and at least one. Call `partitions_for` first."""
        builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=most_bytes)
        for milliseconds, key, value, headers in records:
            if builder.append(milliseconds if milliseconds >= 0 else None, key, value, headers) is None:
                break
        batch = ProducerBatch(partition, builder)
        future = FutureRecordMetadata(batch.produce_future, 0, None, None, -1, -1, -1)
        sent = SentBatch(builder.next_offset(), builder.size_in_bytes(), future)
        with self._accumulator._tp_lock(partition):
            self._accumulator._incomplete.add(batch)
            self._accumulator._batches[partition].append(batch)
        self._sender.wakeup()
        return sent

    def abandon(self) -> None:
        """Close at once. With anything unsent, `close` itself raises before it has stopped its thread."""
        try:
            self.close(timeout=0)
        except KafkaError:
            self._sender.force_close()
            self._closed = True


class _Partition(TopicPartitionState):  # type: ignore[misc]
    _position: Any
    has_lost_its_epoch = False

    @property
    def position(self) -> Any:
        return self._position

    @position.setter
    def position(self, new: Any) -> None:
        """An empty fetch would wipe the epoch, and the next truncation would go unseen."""
        self._position = new._replace(leader_epoch=max(new.leader_epoch, self._position.leader_epoch))

    def complete_validation(self, validated_position: Any = None) -> None:
        """A leader that never had our epoch has other events at our offsets, however long its log is."""
        if validated_position and validated_position.leader_epoch < self._position.leader_epoch:
            self.has_lost_its_epoch = True
        super().complete_validation(validated_position)
