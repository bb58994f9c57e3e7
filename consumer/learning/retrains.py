"""The one retrain that may be running."""

from consumer.retrain.job import Failed, Job, Retrained, Retrainer
from slotstream.taggers import Tagger


class Retrains:
    """`untrained` is a tagger of the job's recipe."""

    def __init__(self, retrainer: Retrainer, job: Job, untrained: Tagger) -> None:
        self._retrainer, self._job, self.untrained = retrainer, job, untrained
        self.is_running = False

    def start(self) -> None:
        self.is_running = True
        self._retrainer.start(self._job, self.untrained)

    def collect(self) -> Retrained | Failed | None:
        outcome = self._retrainer.collect()
        self.is_running &= outcome is None
        return outcome

    def stop(self) -> None:
        self._retrainer.stop()
        self.is_running = False
