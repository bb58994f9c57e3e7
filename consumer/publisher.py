"""The served model and the anchor, and the one place where a decision is made durable."""

from dataclasses import asdict
from typing import Any

import numpy as np

from consumer import history
from consumer.contender import Contender
from consumer.examples import Examples
from consumer.history import Entry
from consumer.holdout import HoldOut
from consumer.store import Store
from policy import evidence
from policy.decision import Decision, Kind
from policy.rules import Policy, Trial
from slotstream import checkpoints, taggers
from slotstream.checkpoints import Checkpoint, Checkpoints
from slotstream.scoring import Report
from slotstream.taggers import Tagger


class Publisher:
    def __init__(self, store: Store, holdout: HoldOut, policy: Policy, blank: Tagger) -> None:
        self._store, self._holdout, self._policy, self._blank = store, holdout, policy, blank
        self._checkpoints = Checkpoints(store.state)
        self.served: Contender | None = None
        self._anchor: Contender | None = None
        self.position = 0
        """How much of the log of changes the served model has learned."""
        if note := store.note("served"):
            self._anchor, _ = self._load(note["anchor"])
            self.served, self.position = self._load(note["version"])
            self._checkpoints.serve(self.served.version)

    def contender(self, tagger: Tagger, checkpoint: Checkpoint) -> Contender:
        """Freeze a checkpoint under the version that it would be published as."""
        return Contender(tagger.restored(checkpoint.snapshot), self.served.version + 1 if self.served else 1)

    def trial(self, candidate: Contender) -> Trial:
        by_id = self._holdout.examples()
        reservoir, ids = list(by_id.values()), np.array(list(by_id), np.int64)
        served, anchor = (model.tally(reservoir) if model else None for model in (self.served, self._anchor))
        return Trial(candidate.tally(reservoir), served, anchor, ids, Examples(self._store).newest)

    def publish(self, candidate: Contender, checkpoint: Checkpoint, *, as_anchor: bool) -> None:
        """Step 1 of 3: the checkpoint reaches the disk. After a crash here it is written over."""
        self._checkpoints.save(candidate.version, checkpoint)
        self.served, self.position = candidate, checkpoint.position
        if as_anchor:
            self._anchor = candidate

    def record(self, decision: Decision, batch: list[int], seconds: float, error: str | None = None) -> Entry:
        """Step 2: the store names the served version. Step 3: readers are pointed at it.

        A crash before step 2 costs only time: the restart learns those changes again from the log.
        After a crash between the two, the restart points readers at the version that the store names.
        """
        examples = Examples(self._store)
        entry = Entry.of(
            decision,
            version=self.served.version if self.served else None,
            examples=self._store.note("census")["examples"],
            seconds=round(seconds, 4),
            offsets=examples.offsets(batch),
            error=error,
        )
        with self._store.transaction():
            history.append(self._store, entry)
            if decision.suspect_after is not None:
                examples.suspect(decision.suspect_after)
            if decision.kind is Kind.SWAP:  # A model trained on the suspects has passed the guard.
                examples.clear_suspects(self._policy.memory.trained_at)
            self._store.set_note("policy", asdict(self._policy.memory))
            self._store.set_note("served", self._describe(entry))
        if decision.publish and self.served and self._anchor:
            self._checkpoints.serve(self.served.version)
            self._checkpoints.prune(keep={self.served.version, self._anchor.version})
        return entry

    def _describe(self, entry: Entry) -> dict[str, Any] | None:
        if self.served is None or self._anchor is None:
            return None
        reservoir = list(self._holdout.examples().values())
        score = evidence.f1(self.served.tally(reservoir))
        return {
            "version": self.served.version,
            "anchor": self._anchor.version,
            **asdict(self.served.tagger.recipe),
            "published_at": entry.time if entry.published else self._store.note("served")["published_at"],
            "reservoir_f1": score.value if score else None,
            "reservoir_f1_interval": [score.low, score.high] if score else None,
            "slots": Report().add(reservoir, self.served.answers(reservoir)).to_dict()["slots"]
            if score
            else {},
        }

    def _load(self, version: int) -> tuple[Contender, int]:
        snapshot, position = checkpoints.read(self._checkpoints.path(version))
        return Contender(taggers.restore(snapshot, self._store.state, like=self._blank), version), position
