"""One member of the group, for as long as its connections last."""

import logging
from contextlib import ExitStack, closing, suppress
from typing import Any

from kafka import TopicPartition
from kafka.errors import CommitFailedError, RebalanceInProgressError

from consumer.sources.kafka.watcher import Survey
from consumer.sources.unwrapping import Unwrapper
from consumer.tagging.outgoing import Outgoing, answered
from consumer.tagging.writer import Writer
from slotstream.broker import TIMEOUT_MS, Topic
from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import Member
from slotstream.messages import Answerer, Tags

log = logging.getLogger(__name__)

MOST_RECORDS = 2000
_POLL_MS = 500
_SESSION_MS, _HEARTBEAT_MS = 10_000, 1000  # How long a killed member's partitions wait, and a new member.


class Relay:
    """After any error, make a new one. That goes on from the group's offsets."""

    def __init__(self, source: Topic, target: Topic, group: str, answerer: Answerer, survey: Survey) -> None:
        self._source, self._answerer, self._unwrapper = source, answerer, Unwrapper(source.registry)
        self._made_for = _layout(survey)
        self._committed: dict[TopicPartition, Any] = {}
        self._assigned: list[int] | None = None
        with ExitStack() as stack, source.explaining_errors():
            self._writer = stack.enter_context(closing(Writer(target, _partitions(survey))))
            self._member = Member(
                **source.client_settings(),
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                session_timeout_ms=_SESSION_MS,
                heartbeat_interval_ms=_HEARTBEAT_MS,
                reconnect_backoff_max_ms=2000,
                metrics_enabled=False,
            )
            stack.callback(self._member.leave)
            self._member.subscribe([source.name])
            self.close = stack.pop_all().close

    def suits(self, survey: Survey) -> bool:
        """Not once the brokers have moved, or the topic has grown or been made again."""
        return _layout(survey) == self._made_for

    def poll(self) -> list[Any]:
        try:
            fetched = self._member.poll(timeout_ms=_POLL_MS, max_records=MOST_RECORDS)
        except SlotstreamError:
            raise
        except Exception as error:  # The codecs raise their own kinds.
            raise self._source.explain(error) from error
        self._report_changes()
        return [record for records in fetched.values() for record in records]

    def pass_on(self, records: list[Any], model: Tags) -> list[Outgoing]:
        """Returns the bad ones. Offsets move after the write, so a kill can only repeat a batch."""
        bad = self._writer.write(answered(records, model, self._answerer, self._unwrapper)) if records else []
        if (offsets := self._member.consumed()) != self._committed:
            # If the group has changed meanwhile, a partition's next owner does this batch again.
            with self._source.explaining_errors(), suppress(CommitFailedError, RebalanceInProgressError):
                self._member.commit(offsets, timeout_ms=TIMEOUT_MS)
                self._committed = offsets
        return bad

    def has_finished(self, survey: Survey) -> bool:
        """Whether the whole group has, so that no member's exit leaves a killed one's share undone."""
        extents = {TopicPartition(self._source.name, number): each for number, each in survey.extents.items()}
        with self._source.explaining_errors():
            done = self._member.group_offsets(list(extents), TIMEOUT_MS)
        return not survey.unreadable and all(
            done.get(p, each.first) >= each.end for p, each in extents.items()
        )

    def _report_changes(self) -> None:
        if (assigned := sorted(each.partition for each in self._member.assignment())) != self._assigned:
            self._assigned = assigned
            log.info("Reading %s%s", self._source.name, assigned)
        while self._member.lost_places:
            partition, offset = self._member.lost_places.pop()
            log.error(
                "Kafka no longer has offset %d of %s[%d], as when retention takes unread messages. "
                "Going on from the oldest that it has",
                *(offset, *partition),
            )


def _partitions(survey: Survey) -> int:
    return len(survey.extents) + sum(map(len, survey.unreadable.values()))


def _layout(survey: Survey) -> tuple[object, ...]:
    return survey.connection, survey.topic_id, _partitions(survey)
