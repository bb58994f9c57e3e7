"""The served model and the anchor.

Publishing has three steps: `save` the checkpoint, `record` its version in the store, and `point_readers`.
A crash before the second costs only time, since the restart learns those changes again from the log.
After a crash before the third, `reopen` points readers at the version that the store names.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from statistics import fmean

from consumer.learning.calibrator import Calibrator
from consumer.learning.judges import Judges
from consumer.learning.lists import ListKeeper
from consumer.learning.pins import PendingPins
from consumer.learning.renaming import with_renames
from consumer.learning.scored import Judge, ScoredModel
from consumer.store import daily
from consumer.store.database import Store
from consumer.store.receipt import Receipt
from consumer.store.records import NEWEST_VERSION, RENAMES, SERVED, LabelScore, Rename, Served
from policy import evidence
from policy.evidence import INTENTS, ON_TEST_SET, SLOTS, Scores
from policy.guard import Comparison
from slotstream import taggers
from slotstream.checkpoints import Checkpoint, Checkpoints, Pointer
from slotstream.errors import Damaged
from slotstream.lists.catalogue import NO_LISTS, Catalogue
from slotstream.model import Model
from slotstream.pins import Pins
from slotstream.scoring import Counts
from slotstream.taggers import Snapshot, Tagger


class Publisher:
    def __init__(
        self, store: Store, judges: Judges, untrained: Tagger, calibrator: Calibrator, lists: ListKeeper
    ) -> None:
        self._calibrator, self.lists = calibrator, lists
        self._store, self._judges, self._untrained = store, judges, untrained
        self._checkpoints = Checkpoints(store.state)
        self.model: Model | None = None
        """What answers queries: exactly what its checkpoint holds."""
        self.served: ScoredModel | None = None
        """The same weights for judging, with no pins and with labels under their present names."""
        self._anchor: ScoredModel | None = None
        self.position = 0
        """How much of the log of changes the served model has learned."""
        self._pending: PendingPins | None = None
        self._renames = self._saved_lists = 0
        self.is_paused = False
        self._newest = NEWEST_VERSION.read(store)
        self._abandoned: list[int] = []
        self._published_at: str | None = None
        self._before_live_fell: int | None = None

    @property
    def next_version(self) -> int:
        """None is ever used twice."""
        return self._newest + 1

    @property
    def reservoir(self) -> Judge:
        return self._judges.reservoir

    @property
    def has_new_answers(self) -> bool:
        """Whether the served weights are to answer otherwise than they do."""
        if self.served is None or self.model is None:
            return False
        share = self._calibrator.out_of_scope_share
        has_new_share = self.model.calibration.out_of_scope_share != share
        return self._pins.is_urgent or has_new_share or self.has_new_lists

    @property
    def has_new_lists(self) -> bool:
        """They have passed the guard, and wait for the next version."""
        return self.served is not None and self.served.lists.position != self._saved_lists

    @property
    def has_old_lists(self) -> bool:
        return self.served is not None and self.served.lists.position < self.lists.log.end

    @property
    def has_old_names(self) -> bool:
        return self.served is not None and self._renames < len(RENAMES.read(self._store))

    @property
    def _pins(self) -> PendingPins:
        if self._pending is None:
            self._pending = PendingPins(self._store, self.model.pins if self.model else Pins({}))
        return self._pending

    def reopen(self) -> str | None:
        """Serve the version that the store names. If that one is damaged, returns what is wrong."""
        if (saved := SERVED.read(self._store)) is None:
            return None
        self._abandoned, self._published_at = saved.abandoned, saved.published_at
        self._before_live_fell, pointer = saved.before_live_fell, Pointer(saved.version, saved.abandoned)
        try:
            version, checkpoint, damage = self._checkpoints.read_newest_whole(pointer)
        except Damaged as error:
            return f"{error}; learning everything again"
        self.is_paused = saved.held
        served = self._serve_from_disk(version, checkpoint)
        if saved.anchor < version:
            with suppress(Damaged):  # The served model then takes its place.
                checkpoint = self._checkpoints.read(saved.anchor)
                tagger = taggers.restore(checkpoint.snapshot, self._store.state, self._untrained)
                self._anchor = self._scored(tagger, saved.anchor, checkpoint, served.lists)
        if not damage and self._checkpoints.pointer_or_none() != pointer:
            self._checkpoints.serve(pointer)
        return damage

    def candidate(self, tagger: Tagger, snapshot: Snapshot) -> ScoredModel:
        """Freeze a snapshot under the version that it would be published as."""
        lists = self.served.lists if self.served else NO_LISTS
        return ScoredModel(tagger.restored(snapshot), self.next_version, lists)

    def update_lists(self, served: ScoredModel) -> tuple[Scores, Scores, str | None]:
        """Returns the scores before and after, and why any entries are held back.

        The anchor gets the same lists, so that the guard goes on comparing weights alone.
        """
        self.served, held = self.lists.caught_up(served)
        anchor = self._anchor or served
        self._anchor = (
            self.served if anchor is served else ScoredModel(anchor.tagger, anchor.version, self.served.lists)
        )
        return self._judges.scores_of(served), self._judges.scores_of(self.served), held

    def compare(self, candidate: ScoredModel) -> Comparison:
        served, anchor = (
            self._judges.scores_of(model) if model else None for model in (self.served, self._anchor)
        )
        return Comparison(self._judges.scores_of(candidate), served, anchor)

    def save(self, candidate: ScoredModel, snapshot: Snapshot, position: int, *, as_anchor: bool) -> None:
        self._save(candidate, snapshot, position, self._pins.take(corrections=True), as_anchor=as_anchor)

    def save_again(self) -> None:
        """The served weights as a new version, with the present pins, names and lists."""
        if served := self.served:
            again, pins = served.as_version(self.next_version), self._pins.take(corrections=False)
            self._save(again, served.tagger.snapshot(), self.position, pins, as_anchor=self._anchor is served)

    def record(self, published_at: str | None = None) -> None:
        """In the transaction that commits the decision."""
        self._published_at = published_at or self._published_at
        SERVED.write(self._store, served := self._describe())
        NEWEST_VERSION.write(self._store, self._newest)
        if served:
            daily.note(self._store, served)

    def point_readers(self) -> None:
        if self.served and self._anchor:
            self._checkpoints.serve(Pointer(self.served.version, self._abandoned))
            if not self.is_paused:  # A rollback that went too short a way can then go further.
                self._checkpoints.prune({self.served.version, self._anchor.version}, self._before_live_fell)
                self._checkpoints.prune_encoders(self._untrained.recipe)
                self._checkpoints.prune_lists()

    def keep_served_for_rollback(self) -> None:
        self._before_live_fell = self.served.version if self.served else None

    def roll_back(self, version: int) -> Comparison:
        """Serve a kept version, make it the anchor, and pause."""
        served = self._serve_from_disk(version, self._checkpoints.read_kept(version, up_to=self._newest))
        kept = [each for each in self._checkpoints.versions() if each <= self._newest]
        self._abandoned = [
            each for each in kept if each > version or (each in self._abandoned and each != version)
        ]
        self.is_paused = True
        return self.compare(served)

    def resume(self) -> None:
        self.is_paused = False

    def rename(self, renames: Sequence[Rename]) -> None:
        self._judges.reload_test_set()
        if self.served and self._anchor:
            was_anchor, lists = self._anchor is self.served, _renamed(self.served.lists, renames)
            self.served, anchor = (
                ScoredModel(with_renames(each.tagger, renames), each.version, lists)
                for each in (self.served, self._anchor)
            )
            self._anchor = self.served if was_anchor else anchor

    def note_changes(self, receipt: Receipt) -> None:
        if self._pending:
            self._pending.note_changes(receipt.pin_keys)
        if receipt.erased:
            for model in filter(None, (self.served, self._anchor)):
                model.answers(self._judges.reservoir)  # It keeps the answers for these alone.
                model.tagger.uncache(receipt.erased)

    def _save(
        self, scored: ScoredModel, snapshot: Snapshot, position: int, pins: Pins, *, as_anchor: bool
    ) -> None:
        renames = len(RENAMES.read(self._store))
        calibration = self._calibrator.of(scored, self._judges.reservoir)
        self._checkpoints.save(
            scored.version,
            Checkpoint(snapshot, position, renames, pins.arrays, asdict(calibration), scored.lists),
        )
        self._saved_lists = scored.lists.position
        self.model = Model(self._store.state, scored.version, scored.tagger, pins, calibration)
        self.served, self.position, self._renames, self._newest = scored, position, renames, scored.version
        if as_anchor:
            self._anchor = scored

    def _describe(self) -> Served | None:
        if self.served is None or self._anchor is None:
            return None
        reservoir, test_set = self._judges.reservoir, self._judges.test_set
        scores, report = self._judges.scores_of(self.served), self.served.report(reservoir)
        score, levels = (
            evidence.f1(scores[SLOTS]),
            {name: evidence.level(each) for name, each in scores.overall.items()},
        )
        return Served(
            **asdict(self.served.tagger.recipe),
            version=self.served.version,
            anchor=self._anchor.version,
            before_live_fell=self._before_live_fell,
            held=self.is_paused,
            abandoned=self._abandoned,
            position=self.position,
            published_at=self._published_at,
            cross_validation_f1=fmean(folds) if (folds := self.served.tagger.fold_f1) else None,
            reservoir_f1=score.value if score else None,
            reservoir_f1_interval=[score.low, score.high] if score else None,
            slots=_scores(report.slots if score else {}),
            intents=_scores(report.intents if levels[INTENTS] is not None else {}),
            reservoir_intent_accuracy=levels[INTENTS],
            test_f1=levels.get(SLOTS + ON_TEST_SET),
            test_intent_accuracy=levels.get(INTENTS + ON_TEST_SET),
            test_examples=len(test_set.examples) if test_set else 0,
            pins=self.model.pins.pinned if self.model else 0,
        )

    def _serve_from_disk(self, version: int, checkpoint: Checkpoint) -> ScoredModel:
        self.model = Model.of(self._store.state, version, checkpoint, self._untrained)
        lists = _renamed(checkpoint.lists or NO_LISTS, RENAMES.read(self._store)[checkpoint.renames :])
        self.served = self._anchor = self._scored(self.model.tagger, version, checkpoint, lists)
        self._saved_lists = lists.position
        self.position, self._renames, self._pending = checkpoint.position, checkpoint.renames, None
        return self.served

    def _scored(self, tagger: Tagger, version: int, checkpoint: Checkpoint, lists: Catalogue) -> ScoredModel:
        return ScoredModel(
            with_renames(tagger, RENAMES.read(self._store)[checkpoint.renames :]), version, lists
        )


def _renamed(lists: Catalogue, renames: Sequence[Rename]) -> Catalogue:
    """Until they catch up with the store, which has the new names."""
    slots = [(each.old, each.new) for each in renames if each.kind == "slot"]
    return replace(lists, renames=[*lists.renames, *slots])


def _scores(labels: dict[str, Counts]) -> dict[str, LabelScore]:
    return {name: LabelScore(**counts.to_dict()) for name, counts in labels.items()}
