"""Copy the offsets to a consumer group, for lag tools. It has its own thread: nothing waits for it."""

import logging
import threading
from contextlib import closing

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, NoError

from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import Admin

log = logging.getLogger(__name__)

_REST_SECONDS, _LONGEST_REST_SECONDS, _LAST_COPY_SECONDS = 1.0, 60.0, 2.0
_FAILURES_BEFORE_WARNING = 3  # A new cluster takes a moment to make its topic for offsets.


class GroupCopy:
    def __init__(self, topic: Topic, group: str) -> None:
        self._topic, self._group = topic, group
        self._offsets: dict[int, int] = {}
        self._copied, self._failures = self._offsets, 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_copying, name="kafka-group", daemon=True)
        self._thread.start()

    def copy(self, offsets: dict[int, int]) -> None:
        self._offsets = offsets

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_LAST_COPY_SECONDS)

    def _keep_copying(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(
                min(_REST_SECONDS * 2 ** min(self._failures, 10), _LONGEST_REST_SECONDS)
            )
            if self._offsets == self._copied:
                continue
            try:
                with closing(self._topic.admin()) as admin:  # A new one, since the coordinator can move.
                    self._commit(admin)
                    while not self._closing.is_set():
                        self._closing.wait(_REST_SECONDS)
                        self._commit(admin)
            except (KafkaError, SlotstreamError) as error:
                self._failures += 1
                if self._failures == _FAILURES_BEFORE_WARNING:
                    log.warning(
                        "Lag tools will not see the offsets of group %r, which reading does not need: %s",
                        *(self._group, error),
                    )

    def _commit(self, admin: Admin) -> None:
        if (offsets := self._offsets) != self._copied:
            named = {TopicPartition(self._topic.name, n): OffsetAndMetadata(at) for n, at in offsets.items()}
            for error in set(admin.alter_group_offsets(self._group, named).values()) - {NoError}:
                raise error
            self._copied, self._failures = offsets, 0
