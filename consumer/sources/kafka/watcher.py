"""Look at the topic every few seconds, on a thread, so that a silent broker never holds up learning."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, UnknownTopicOrPartitionError, for_code
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import Admin

LOOK_EVERY_SECONDS = 5.0
_SOONER_SECONDS = 1.0
_ANSWER_MS = 5000


class Extent(NamedTuple):
    first: int
    end: int
    """Where committed events end."""
    written: int
    """Beyond `end` while a transaction is open."""


@dataclass(frozen=True)
class Survey:
    """What one look found. A missing topic has no `topic_id`."""

    began: float
    failure: SlotstreamError | None = None
    connection: int = 0
    """It rises whenever the brokers had to be found afresh."""
    topic_id: str | None = None
    extents: dict[int, Extent] = field(default_factory=dict)
    unreadable: dict[str, list[int]] = field(default_factory=dict)
    """The other partitions, by reason."""


class Watcher:
    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self.latest: Survey | None = None
        self._admin: Admin | None = None
        self._connections = 0
        self._is_closed = False
        self._wanted, self._looked = threading.Event(), threading.Condition()
        threading.Thread(target=self._keep_looking, name="kafka-watcher", daemon=True).start()

    def look_now(self) -> None:
        self._wanted.set()

    def wait(self, seconds: float, *, after: float) -> bool:
        """For a survey that began after that moment. Returns whether there is one."""
        with self._looked:
            return self._looked.wait_for(lambda: bool(self.latest and self.latest.began > after), seconds)

    def close(self) -> None:
        self._is_closed = True
        self._wanted.set()

    def _keep_looking(self) -> None:
        while not self._is_closed:
            self._wanted.clear()
            began = time.monotonic()
            try:
                survey = self._look(began)
            except SlotstreamError as error:
                survey = Survey(began, error)
            except Exception as error:  # If this thread ended, the last survey would stand for good.
                survey = Survey(began, SlotstreamError(f"Kafka at {self._topic.servers}: {error!r}"))
            if survey.failure:
                self._disconnect()
            with self._looked:
                self.latest = survey
                self._looked.notify_all()
            is_well = survey.extents and not survey.unreadable
            self._wanted.wait(LOOK_EVERY_SECONDS if is_well else min(LOOK_EVERY_SECONDS, _SOONER_SECONDS))
        self._disconnect()

    def _look(self, began: float) -> Survey:
        if self._admin:
            with suppress(SlotstreamError):
                return self._survey(self._admin, began)
            self._disconnect()  # kafka-python asks the bootstrap servers once, and brokers can move.
        self._topic.check_is_listening()
        self._admin = self._topic.admin(request_timeout_ms=_ANSWER_MS)
        self._connections += 1
        return self._survey(self._admin, began)

    def _disconnect(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    def _survey(self, admin: Admin, began: float) -> Survey:
        about = self._topic.describe(admin)
        if about["error_code"] == UnknownTopicOrPartitionError.errno:
            return Survey(began, connection=self._connections)
        if about["error_code"]:
            raise self._topic.explain(for_code(about["error_code"])())
        led, extents, unreadable = defaultdict(list), dict[int, Extent](), {}
        for each in about["partitions"]:
            led[each["leader_id"]].append(each["partition_index"])
        for leader, numbers in led.items():  # One at a time, so that a lost broker costs only its own.
            if leader < 0:
                unreadable["no broker is the leader"] = sorted(numbers)
                continue
            try:
                if leader not in admin.addresses():
                    admin.learn_addresses()
                extents |= self._extents(admin, numbers)
            except KafkaError as error:
                address = admin.addresses().get(leader, "an unknown address")
                why = f"the leader, broker {leader} at {address}, is not answering ({type(error).__name__})"
                unreadable[why] = sorted(numbers)
        return Survey(began, None, self._connections, str(about["topic_id"]), extents, unreadable)

    def _extents(self, admin: Admin, numbers: list[int]) -> dict[int, Extent]:
        partitions = [TopicPartition(self._topic.name, number) for number in numbers]

        def ask(which: Any, level: Any) -> Any:
            return admin.list_partition_offsets(dict.fromkeys(partitions, which), level)

        answers = (
            ask(OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED),
            ask(OffsetSpec.LATEST, IsolationLevel.READ_COMMITTED),
            ask(OffsetSpec.LATEST, IsolationLevel.READ_UNCOMMITTED),
        )
        return {each.partition: Extent(*(answer[each].offset for answer in answers)) for each in partitions}
