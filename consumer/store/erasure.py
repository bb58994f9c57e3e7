"""Remove revisions and rejections, and remember enough that a replay does not bring them back."""

import time

from consumer.store import fingerprints, revisions
from consumer.store.database import Store
from consumer.store.fingerprints import FOR_GOOD, Fingerprints
from consumer.store.receipt import Receipt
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
            self.remove_rejections(*selection.rejections())  # First, since some are found through examples.
            for key, numbers in selection.matches(self._store).items():
                removed = self.remove(key, numbers, stale_before, receipt)
                for each in removed:
                    labels = fingerprints.of_labels(key, each.sent, pin=each.is_pinned)
                    self._known.add(fingerprints.of_event(labels, each.source, each.offset), FOR_GOOD)
                    without_id = fingerprints.of_labels(key_of_text(each.sent.text), each.sent)
                    if selection.texts or self._known.stale_before(without_id) is not None:
                        self._known.add(without_id, stale_before)
        return receipt

    def remove(
        self, key: str, numbers: set[int] | None, stale_before: float, receipt: Receipt
    ) -> list[Revision]:
        """Remove the revisions with these numbers, or all of them, and return them."""
        history = revisions.history(self._store, key)
        removed = [each for each in history if numbers is None or each.number in numbers]
        self._writer.rewrite(history, [each for each in history if each not in removed] if numbers else [])
        for each in removed:
            self.remember(each, stale_before)
        if not receipt.erased:
            schedule_scrub(self._store)
        receipt.erased += {each.utterance.text for each in removed}
        return removed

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
