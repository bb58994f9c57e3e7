"""Remove revisions and rejections, and remember enough that a replay does not bring them back."""

import time

from consumer.store import fingerprints, revisions, suspects
from consumer.store.database import Condition, Store
from consumer.store.fingerprints import FOR_GOOD, Fingerprints
from consumer.store.receipt import Outcome, Receipt
from consumer.store.revisions import Revision
from consumer.store.scrubber import schedule_scrub
from consumer.store.selection import Selection
from consumer.store.writer import Writer
from slotstream.events import key_of_text


class Eraser:
    def __init__(self, store: Store, writer: Writer, known: Fingerprints) -> None:
        self._store, self._writer, self._known = store, writer, known

    def forget(self, selection: Selection) -> Receipt:
        stale_before = FOR_GOOD if selection.takes_whole_examples else time.time()
        with self._writer.changing() as receipt:
            # These two first, since some are found through examples.
            self.remove_rejections(*selection.rejections())
            self._keep_out(
                self.remove_suspects(selection.suspects(), stale_before, receipt), selection, stale_before
            )
            self._writer.entries.forget(selection.revisions(), stale_before)
            for key, numbers in selection.matches(self._store).items():
                self._keep_out(self.remove(key, numbers, stale_before, receipt), selection, stale_before)
        return receipt

    def discard(self, selection: Selection) -> Receipt:
        """Like forgetting, for the waiting suspects alone."""
        with self._writer.changing() as receipt:
            removed = self.remove_suspects(
                suspects.waiting(selection.revisions()), now := time.time(), receipt
            )
            self._keep_out(removed, Selection(), now)
            receipt.outcomes[Outcome.DELETED] = len(removed)
        return receipt

    def remove(
        self, key: str, numbers: set[int] | None, stale_before: float, receipt: Receipt
    ) -> list[Revision]:
        """Remove the revisions with these numbers, or all of them, and return them."""
        history = revisions.history(self._store, key)
        removed = [each for each in history if numbers is None or each.number in numbers]
        self._writer.rewrite(history, [each for each in history if numbers and each.number not in numbers])
        return self._erased(removed, stale_before, receipt)

    def remove_suspects(self, matching: Condition, stale_before: float, receipt: Receipt) -> list[Revision]:
        found = list(suspects.read(self._store, matching))
        for each in found:
            suspects.remove(self._store, each.number)
        return self._erased([each.revision for each in found], stale_before, receipt)

    def remember(self, revision: Revision, stale_before: float) -> None:
        """In each form in which it may come again: as it was sent, or as `export` gave it."""
        for utterance in {revision.sent, revision.utterance}:
            for pin in {False, revision.is_pinned}:
                self._known.add(fingerprints.of_labels(revision.key, utterance, pin=pin), stale_before)

    def remove_rejections(self, condition: str, *parameters: object) -> int:
        query = f"DELETE FROM rejections WHERE {condition} RETURNING payload"
        payloads = self._store.execute(query, parameters).fetchall()
        for (payload,) in payloads:
            self._known.add(fingerprints.of_payload(payload), FOR_GOOD)
        if payloads:
            schedule_scrub(self._store)
        return len(payloads)

    def _erased(self, removed: list[Revision], stale_before: float, receipt: Receipt) -> list[Revision]:
        for each in removed:
            self.remember(each, stale_before)
        if removed and not receipt.erased:
            schedule_scrub(self._store)
        receipt.erased += {each.utterance.text for each in removed}
        return removed

    def _keep_out(self, removed: list[Revision], selection: Selection, stale_before: float) -> None:
        """The same events, whatever time they come with, and the same labels sent without their id."""
        for each in removed:
            labels = fingerprints.of_labels(each.key, each.sent, pin=each.is_pinned)
            self._known.add(fingerprints.of_event(labels, each.source, each.offset), FOR_GOOD)
            without_id = fingerprints.of_labels(key_of_text(*each.sent.query), each.sent)
            if selection.texts or self._known.stale_before(without_id) is not None:
                self._known.add(without_id, stale_before)
