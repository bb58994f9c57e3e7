"""Read every partition of one Kafka topic. The store holds the offsets; Kafka's copy is for lag tools."""

import logging
import math
import time

from kafka import OffsetAndMetadata
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from consumer.sources.kafka.group import GroupCopy
from consumer.sources.kafka.place import Place
from consumer.sources.kafka.reader import Reader
from consumer.sources.kafka.stalls import Stalls
from consumer.sources.kafka.watcher import Survey, Watcher
from consumer.sources.unwrapping import Unwrapper
from consumer.store.database import Store
from consumer.store.records import KafkaCursor, kafka_cursor
from slotstream.broker import Refused, Topic
from slotstream.errors import SlotstreamError
from slotstream.events import Row
from slotstream.registry import RegistryDown

log = logging.getLogger(__name__)

_FRESH_SURVEY_SECONDS = 3


class KafkaSource:
    """It waits out whatever keeps it from reading, and says what that is in `problems`.

    Until it has once been able to read, it gives up on refused credentials, and after `patience` seconds.
    """

    def __init__(self, topic: Topic, group: str, patience: float = math.inf) -> None:
        topic.client_settings()  # Unusable settings are refused now.
        self._topic, self._cursor = topic, kafka_cursor(topic.name)
        self.name, self.lag, self.unwrapper = self._cursor.name, 0, Unwrapper(topic.registry)
        self._give_up_at, self._has_been_well = time.monotonic() + patience, False
        self._watcher, self._group = Watcher(topic), GroupCopy(topic, group)
        self._reader: Reader | None = None
        self._troubles: dict[str, str] = {}
        self._start_from(KafkaCursor())

    @property
    def problems(self) -> list[str]:
        return list(self._troubles.values())

    def resume(self, store: Store) -> None:
        self._start_from(self._cursor.read(store))

    def save_cursor(self, store: Store) -> None:
        self._cursor.write_if_changed(store, self._place.cursor())

    def poll(self, limit: int, seconds: float) -> list[Row]:
        if self._reader is None:
            self._watcher.wait(seconds, after=self._followed_at)
        self._follow_latest()
        rows: list[Row] = []
        if self._reader:
            self._read(self._reader, rows, limit, seconds)
        excused = len(rows) == limit or bool(self._failure or self._read_failure)
        self._stalls.note(self._place.offsets, self._survey.extents, excused=excused)
        self.lag = self._place.lag(self._survey)
        self._report()
        return rows

    def acknowledge(self) -> None:
        self._group.copy(self._place.offsets.copy())

    def is_caught_up(self) -> bool:
        if self.lag or self._troubles or self._reader is None:
            return False
        asked_at = time.monotonic()
        self._watcher.look_now()
        if not self._watcher.wait(_FRESH_SURVEY_SECONDS, after=asked_at):
            return False
        reader, cursor = self._reader, self._place.cursor()
        self._follow_latest()
        self.lag = self._place.lag(self._survey)
        is_settled = self._reader is reader and reader.is_checked and self._place.cursor() == cursor
        return is_settled and not (self.lag or self._failure or self._survey.unreadable)

    def close(self) -> None:
        self._watcher.close()
        self._group.close()
        self._close_reader()

    def _start_from(self, cursor: KafkaCursor) -> None:
        self._close_reader()
        self._place, self._stalls = Place(self._topic.name, cursor), Stalls()
        self._survey, self._followed_at = Survey(-math.inf), -math.inf
        self._gone: dict[int, OffsetAndMetadata | None] = {}
        self._failure: SlotstreamError | None = None
        self._read_failure: SlotstreamError | None = None

    def _follow_latest(self) -> None:
        """A failed survey leaves the reader as it is, since that may well still get through."""
        survey, before = self._watcher.latest, self._survey
        if survey is None or survey.began <= self._followed_at:
            return
        self._followed_at, self._failure = survey.began, survey.failure
        if survey.failure:
            return
        self._survey = survey
        if survey.topic_id is None and (before.topic_id or not before.connection):
            log.warning("Topic %r does not exist; waiting for it", self._topic.name)
        has_jumped = survey.topic_id is not None and self._place.follow(survey, self._gone)
        self._gone = {number: each for number, each in self._gone.items() if number not in survey.extents}
        has_moved = (survey.connection, survey.extents.keys()) != (before.connection, before.extents.keys())
        if has_jumped or has_moved or self._place.lag(survey, self._stalls.stalled()):
            self._close_reader()
        if self._reader is None and survey.extents:
            try:
                with self._topic.explaining_errors():
                    self._reader = Reader(self._topic, self._place, list(survey.extents), self.unwrapper)
            except SlotstreamError as error:
                self._failure = error

    def _read(self, reader: Reader, rows: list[Row], limit: int, seconds: float) -> None:
        """After an error, reading begins again with the next survey."""
        before = self._place.offsets.copy()
        try:
            reader.read_into(rows, limit, seconds)
        except (LogTruncationError, OffsetOutOfRangeError) as error:
            partings = getattr(error, "divergent_offsets", None) or dict.fromkeys(error.args[0])
            self._gone |= {partition.partition: parting for partition, parting in partings.items()}
            self._followed_at = time.monotonic()
            self._watcher.look_now()
        except RegistryDown as error:
            self._read_failure = error
        except Exception as error:  # The codecs raise their own kinds.
            self._read_failure = self._topic.explain(error)
        else:
            if reader.is_checked and (self._place.offsets != before or not self.lag):
                self._read_failure = None
            self._has_been_well |= reader.is_checked and not self._troubles
            return
        self._close_reader()

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _report(self) -> None:
        before, self._troubles = self._troubles, self._find_troubles()
        if not self._has_been_well and self._troubles:
            for failure in (self._failure, self._read_failure):
                if isinstance(failure, Refused):
                    raise failure
            if time.monotonic() > self._give_up_at:
                raise SlotstreamError("; ".join(self.problems))
        for kind in self._troubles.keys() - before.keys():
            log.warning("Waiting: %s", self._troubles[kind])
        if before and not self._troubles:
            log.info("Kafka at %s can be read again", self._topic.servers)

    def _find_troubles(self) -> dict[str, str]:
        """By kind, so that the log does not repeat a lasting one."""
        if self._failure:
            return {"broker": f"the broker is not answering: {self._failure}"}
        if self._read_failure:
            return {"reading": f"events cannot be read: {self._read_failure}"}
        reasons = dict(self._survey.unreadable)
        for number in self._stalls.stalled():
            is_behind = self._place.lag(self._survey, [number])
            why = (
                "the leader has events and sends none"
                if is_behind
                else "events wait behind an open transaction"
            )
            reasons.setdefault(why, []).append(number)
        return {
            why: f"{self._topic.name}{numbers} is not being read: {why}" for why, numbers in reasons.items()
        }
