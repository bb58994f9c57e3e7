"""Keep the lists that are served in step with the store, and hold back the entries that do harm."""

import time
from collections.abc import Sequence

from consumer.learning.judges import Judges
from consumer.learning.scored import ScoredModel
from consumer.store.database import Store
from consumer.store.list_log import ListLog
from consumer.store.records import LIST_GUARD, ListGuard
from policy import guard
from policy.guard import Comparison
from policy.settings import Settings
from slotstream.checkpoints import lists_folder
from slotstream.lists import segment
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance, overlaps

_ROUNDS = 4  # Of blaming single entries. One may hide another, as a long match hides a short one.
_REST = 3  # Times the last update's length, under a backlog.


class ListKeeper:
    """A removal is never held back, since its text is gone."""

    def __init__(self, store: Store, judges: Judges, settings: Settings) -> None:
        self._store, self._judges, self._settings, self.log = store, judges, settings, ListLog(store)
        self._rested_at = 0.0

    @property
    def has_rested(self) -> bool:
        return time.monotonic() >= self._rested_at

    def caught_up(self, served: ScoredModel) -> tuple[ScoredModel, str | None]:
        """The same weights with the present lists, and why entries were held back, if any were."""
        started, before = time.monotonic(), LIST_GUARD.read(self._store)
        scores, held, why, candidate = self._judges.scores_of(served), 0, None, served
        with self._store.transaction():
            for attempt in range(_ROUNDS + 2):
                candidate = ScoredModel(served.tagger, served.version, candidate.lists.caught_up(self.log))
                comparison = Comparison(self._judges.scores_of(candidate), scores, scores)
                objection, shortfalls = guard.judge_lists(comparison, before.shortfalls, self._settings)
                if not objection:
                    break
                blamed = self._blamed(served, candidate) if attempt < _ROUNDS else None
                if not (count := self.log.hold(before.judged, blamed)):
                    break
                held, why = held + count, why or objection
            LIST_GUARD.write(self._store, ListGuard(self.log.newest_entry, shortfalls, why or before.why))
        self._rested_at = (now := time.monotonic()) + _REST * (now - started)
        return candidate, why and f"{held} list entries, with which {why}"

    def release(self, numbers: list[int]) -> int:
        """They have been judged once, so they cannot be held again."""
        return self.log.release(numbers)

    def erase(self) -> None:
        """Take what was deleted out of every kept version's files."""
        groups, kept = self.log.erased()
        if groups:
            segment.erase(lists_folder(self._store.state), groups, kept)
            self.log.note_erased()

    def _blamed(self, served: ScoredModel, candidate: ScoredModel) -> set[tuple[str, int]]:
        """The slots and groups of the entries that match where an answer has gone wrong."""
        cases = [
            (truth, mistakes)
            for judge in self._judges.all
            for truth, old, new in zip(
                judge.examples.values(), served.answers(judge), candidate.answers(judge), strict=True
            )
            if (mistakes := _new_mistakes(truth, old, new))
        ]
        listing = candidate.tagger.listing
        return {
            (slot, group)
            for n, start, end, slot, group in (listing.sources([t.text for t, _ in cases]) if listing else ())
            if (start, end, slot) not in (cases[n][0].spans or ())
            and overlaps(Span(start, end, slot), cases[n][1])
        }


def _new_mistakes(truth: Utterance, old: Prediction, new: Prediction) -> Sequence[PredictedSpan]:
    if truth.spans is None:
        return []
    excused = {*truth.spans, *((span.start, span.end, span.label) for span in old.spans)}
    return [span for span in new.spans if (span.start, span.end, span.label) not in excused]
