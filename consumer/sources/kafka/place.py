"""How far each partition has been read, and where to go on when Kafka no longer has that place."""

import logging
from collections.abc import Collection

from kafka import OffsetAndMetadata

from consumer.sources.kafka.watcher import Survey
from consumer.store.records import KafkaCursor

log = logging.getLogger(__name__)

_NO_EPOCH = -1


class Place:
    def __init__(self, topic: str, saved: KafkaCursor) -> None:
        self._topic, self._topic_id = topic, saved.topic_id
        self.offsets, self._epochs = saved.offsets.copy(), saved.epochs.copy()
        self._lost, self._truncations = saved.lost, saved.truncations

    def cursor(self) -> KafkaCursor:
        return KafkaCursor(
            self._topic_id, self.offsets.copy(), self._lost, self._epochs.copy(), self._truncations
        )

    def position(self, number: int) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.offsets[number], "", self._epochs.get(number, _NO_EPOCH))

    def move(self, number: int, offset: int, epoch: int = _NO_EPOCH) -> None:
        self.offsets[number], self._epochs[number] = offset, epoch

    def follow(self, survey: Survey, gone: dict[int, OffsetAndMetadata | None]) -> bool:
        """Returns whether it has jumped.

        `gone` has the partitions whose leaders no longer know our place, each with where its log and
        what we read part ways, if the leader could tell.
        """
        before = self.offsets.copy()
        if was_recreated := self._topic_id not in (None, survey.topic_id):
            log.warning("Topic %r was recreated; reading it from the start", self._topic)
            self.offsets, self._epochs = {}, {}
        self._topic_id = survey.topic_id
        for number, (first, _, _) in survey.extents.items():
            if number not in self.offsets:
                self.move(number, first)
                continue
            if number in gone and self.offsets[number] >= first:
                self._go_back(number, gone[number], first)
            if (taken := first - self.offsets[number]) > 0:
                log.error("Retention took up to %d unread events from %s[%d]", taken, self._topic, number)
                self._lost += taken
                self.move(number, first)
        return was_recreated or self.offsets != before

    def lag(self, survey: Survey, numbers: Collection[int] | None = None) -> int:
        return sum(
            max(0, extent.end - self.offsets[number])
            for number, extent in survey.extents.items()
            if numbers is None or number in numbers
        )

    def _go_back(self, number: int, parting: OffsetAndMetadata | None, first: int) -> None:
        """Under an earlier epoch than ours, the logs may have parted sooner than the leader can know."""
        was_at = self.position(number)
        if parting and parting.leader_epoch == was_at.leader_epoch:
            self.move(number, parting.offset, parting.leader_epoch)
        else:
            self.move(number, first)
        self._truncations += 1
        log.error(
            "Kafka has cut the end off %s[%d], as an unclean leader election does. Going back from offset %d "
            "to %d. What was read stays stored, and any events that were cut before being read are gone",
            *(self._topic, number, was_at.offset, self.offsets[number]),
        )
