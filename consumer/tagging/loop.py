"""Tag until asked to stop. What keeps it from that is waited out, and named in the log."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from consumer.signals import stop_on_signal
from consumer.sources.kafka.watcher import Survey, Watcher
from consumer.tagging.following import Follower, following
from consumer.tagging.outgoing import Outgoing, place_of
from consumer.tagging.relay import Relay
from slotstream.broker import Refused, Topic
from slotstream.errors import SlotstreamError
from slotstream.messages import Answerer
from slotstream.threads import usable_cores, use_threads

log = logging.getLogger(__name__)

_PATIENCE_SECONDS, _LONGEST_REST_SECONDS, _REPORT_SECONDS, _SURVEY_SECONDS = 60, 20, 60, 3


@dataclass(frozen=True)
class Job:
    source: Topic
    target: Topic
    group: str
    answerer: Answerer
    until_idle: bool = False


def run(job: Job, model_place: Path | str) -> None:
    job.source.client_settings()  # Unusable settings are refused before a model is loaded.
    with (
        stop_on_signal() as stopping,
        following(model_place, may_wait=not job.until_idle) as follower,
        closing(_Loop(job, follower)) as loop,
    ):
        while not (stopping.is_set() or loop.is_done):
            try:
                loop.step()
            except SlotstreamError as error:
                loop.wait_out(error, stopping)


class _Loop:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._job, self._follower = job, follower
        self._watcher, self._tally = Watcher(job.source), _Tally()
        self._relay: Relay | None = None
        self._trouble, self._has_been_well, self._troubled_at = "", False, time.monotonic()
        self.is_done = False

    def step(self) -> None:
        if self._follower.model is None or self._watcher.latest is None:
            time.sleep(0.05)
            return
        relay = self._relay_for(self._watcher.latest)
        records = relay.poll()
        model = self._follower.model
        use_threads(usable_cores())
        self._tally.add(len(records), relay.pass_on(records, model))
        self._has_been_well |= bool(records)
        if unreadable := self._watcher.latest.unreadable:  # The other partitions go on.
            self._note("; ".join(f"partitions {numbers}: {why}" for why, numbers in unreadable.items()))
        elif records or (self._trouble and relay.has_finished(self._watcher.latest)):
            self._note("")
        if self._job.until_idle and not records:
            self.is_done = self._has_finished(relay)

    def wait_out(self, error: SlotstreamError, stopping: threading.Event) -> None:
        self._disconnect()
        if isinstance(error, Refused) and not self._has_been_well:
            raise error
        self._note(str(error))
        # Ever longer, since each try at a batch that keeps failing may write part of it again.
        stopping.wait(min(1 + (time.monotonic() - self._troubled_at) / 4, _LONGEST_REST_SECONDS))

    def close(self) -> None:
        self._watcher.close()
        self._disconnect()
        self._tally.report()

    def _relay_for(self, survey: Survey) -> Relay:
        if survey.failure:
            raise survey.failure.with_traceback(None)
        if survey.topic_id is None:
            raise SlotstreamError(f"topic {self._job.source.name!r} does not exist")
        if self._relay is None or not self._relay.suits(survey):
            self._disconnect()
            job = self._job
            self._relay = Relay(job.source, job.target, job.group, job.answerer, survey)
        return self._relay

    def _has_finished(self, relay: Relay) -> bool:
        asked_at = time.monotonic()
        self._watcher.look_now()
        survey = self._watcher.latest if self._watcher.wait(_SURVEY_SECONDS, after=asked_at) else None
        return survey is not None and relay.suits(survey) and relay.has_finished(survey)

    def _note(self, trouble: str) -> None:
        """The log does not repeat a lasting trouble, and a batch job gives up on one."""
        before, self._trouble = self._trouble, trouble
        if not before:
            self._troubled_at = time.monotonic()
        if trouble and self._job.until_idle and time.monotonic() - self._troubled_at > _PATIENCE_SECONDS:
            raise SlotstreamError(trouble)
        if trouble and trouble != before:
            log.warning("Waiting: %s", trouble)
        elif before and not trouble:
            log.info("Tagging goes on")

    def _disconnect(self) -> None:
        if self._relay:
            self._relay.close()
            self._relay = None


class _Tally:
    """A line a minute at most, so that a stream of bad messages cannot flood the log."""

    def __init__(self) -> None:
        self._messages, self._bad, self._newest, self._reported_at = 0, 0, "", time.monotonic()

    def add(self, messages: int, bad: list[Outgoing]) -> None:
        self._messages, self._bad = self._messages + messages, self._bad + len(bad)
        if bad:
            self._newest = f"{place_of(bad[-1].record)}: {bad[-1].error}"
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self.report()

    def report(self) -> None:
        if self._bad:
            log.warning(
                "Wrote %d messages, %d with an error, such as %s", self._messages, self._bad, self._newest
            )
        elif self._messages:
            log.info("Wrote %d messages", self._messages)
        self._messages, self._bad, self._reported_at = 0, 0, time.monotonic()
