"""The served model and the anchor, and the one place where a decision is made durable."""

from contextlib import suppress
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from consumer import history
from consumer.contender import Contender, Reservoir
from consumer.examples import Examples
from consumer.history import Entry
from consumer.holdout import HoldOut
from consumer.store import Store
from policy import evidence
from policy.decision import Decision, Kind
from policy.rules import Policy, Trial
from slotstream import taggers
from slotstream.checkpoints import Checkpoint, Checkpoints, Damaged, Pointer
from slotstream.errors import SlotstreamError
from slotstream.taggers import Tagger


class Publisher:
    def __init__(self, store: Store, holdout: HoldOut, policy: Policy, blank: Tagger) -> None:
        self._store, self._holdout, self._policy, self._blank = store, holdout, policy, blank
        self._checkpoints = Checkpoints(store.state)
        self.served: Contender | None = None
        self._anchor: Contender | None = None
        self.position = 0
        """How much of the log of changes the served model has learned."""
        note = store.note("served") or {}
        self.is_held: bool = note.get("held", False)
        self.damage: str | None = None
        """Why the version that the store names is not the one being served."""
        self._abandoned: list[int] = note.get("abandoned", [])
        self.newest: int = store.note("newest_version") or note.get("version", 0)
        self._published_at: str | None = note.get("published_at")
        self.before_live_fell: int | None = note.get("before_live_fell")
        """The version that was served when live F1 last fell: the one to go back to after bad labels."""
        if note:
            self._reopen(Pointer(note["version"], self._abandoned), note["anchor"])

    def contender(self, tagger: Tagger, checkpoint: Checkpoint) -> Contender:
        """Freeze a checkpoint under the version that it would be published as. None is ever used twice."""
        return Contender(tagger.restored(checkpoint.snapshot), self.newest + 1)

    def trial(self, candidate: Contender) -> Trial:
        reservoir = self._holdout.examples()
        served, anchor = (model.tally(reservoir) if model else None for model in (self.served, self._anchor))
        ids = np.array(list(reservoir), np.int64)
        return Trial(candidate.tally(reservoir), served, anchor, ids, Examples(self._store).newest)

    def publish(self, candidate: Contender, checkpoint: Checkpoint, *, as_anchor: bool) -> None:
        """Step 1 of 3: the checkpoint reaches the disk. After a crash here it is written over."""
        self._checkpoints.save(candidate.version, checkpoint)
        self.served, self.position, self.newest = candidate, checkpoint.position, candidate.version
        if as_anchor:
            self._anchor = candidate

    def hold(self, version: int) -> Trial:
        """Serve a kept version, and make it the anchor. `record` makes that durable."""
        kept = [each for each in self._checkpoints.versions() if each <= self.newest]
        if version not in kept:
            raise SlotstreamError(
                f"version {version} is not kept; choose from {', '.join(map(str, kept)) or 'none'}"
            )
        served = self._serve_from_disk(version, self._checkpoints.read(version))
        self._abandoned = [
            each for each in kept if each > version or (each in self._abandoned and each != version)
        ]
        self.is_held = True
        return self.trial(served)

    def uncache(self, texts: list[str]) -> None:
        reservoir = self._holdout.examples()
        for model in filter(None, (self.served, self._anchor)):
            model.tally(reservoir)  # It keeps the answers for these alone.
            model.tagger.uncache(texts)

    def record(self, decision: Decision, batch: list[int], seconds: float, error: str | None = None) -> Entry:
        """Step 2: the store names the served version. Step 3: readers are pointed at it.

        A crash before step 2 costs only time: the restart learns those changes again from the log.
        After a crash between the two, the restart points readers at the version that the store names.
        """
        examples = Examples(self._store)
        entry = Entry.of(
            decision,
            version=self.served.version if self.served else None,
            examples=(self._store.note("census") or {}).get("examples", 0),
            seconds=round(seconds, 4),
            offsets=examples.offsets(batch),
            error=error,
        )
        self._published_at = entry.time if entry.published else self._published_at
        with self._store.transaction():
            history.append(self._store, entry)
            if decision.suspect_after is not None:
                examples.suspect(decision.suspect_after)
            if decision.kind is Kind.SWAP:  # A model trained on the suspects has passed the guard.
                examples.clear_suspects(self._policy.memory.trained_at)
            self._store.set_note("policy", asdict(self._policy.memory))
            self._store.set_note("served", self._describe(self._holdout.examples()))
            self._store.set_note("newest_version", self.newest)
        if decision.publish and self.served and self._anchor:
            self._checkpoints.serve(Pointer(self.served.version, self._abandoned))
            if not self.is_held:  # A rollback that went too short a way can then go further.
                self._checkpoints.prune({self.served.version, self._anchor.version}, self.before_live_fell)
        return entry

    def _describe(self, reservoir: Reservoir) -> dict[str, Any] | None:
        if self.served is None or self._anchor is None:
            return None
        score = evidence.f1(self.served.tally(reservoir))
        return {
            "version": self.served.version,
            "anchor": self._anchor.version,
            "before_live_fell": self.before_live_fell,
            "held": self.is_held,
            "abandoned": self._abandoned,
            "position": self.position,
            **asdict(self.served.tagger.recipe),
            "cross_validation_f1": fmean(folds) if (folds := self.served.tagger.fold_f1) else None,
            "published_at": self._published_at,
            "reservoir_f1": score.value if score else None,
            "reservoir_f1_interval": [score.low, score.high] if score else None,
            "slots": self.served.report(reservoir).to_dict()["slots"] if score else {},
        }

    def _reopen(self, pointer: Pointer, anchor: int) -> None:
        try:
            version, checkpoint, self.damage = self._checkpoints.read_newest_whole(pointer)
        except Damaged as error:
            self.damage, self.is_held = f"{error}; learning everything again", False
            return
        self._serve_from_disk(version, checkpoint)
        if anchor < version:
            with suppress(Damaged):  # The served model then takes its place.
                self._anchor = self._restore(anchor, self._checkpoints.read(anchor))
        if not self.damage and self._checkpoints.pointer_or_none() != pointer:
            self._checkpoints.serve(pointer)

    def _serve_from_disk(self, version: int, checkpoint: Checkpoint) -> Contender:
        self.served = self._anchor = self._restore(version, checkpoint)
        self.position = checkpoint.position
        return self.served

    def _restore(self, version: int, checkpoint: Checkpoint) -> Contender:
        return Contender(taggers.restore(checkpoint.snapshot, self._store.state, like=self._blank), version)
