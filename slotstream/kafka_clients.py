"""kafka-python's clients, mended where they would skip events or leak. Only this file uses their insides."""

from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.subscription_state import TopicPartitionState
from kafka.errors import KafkaError, LogTruncationError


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
