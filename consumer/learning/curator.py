"""Change the examples, from the stream or at the user's word, and keep all that rests on them in step."""

import math
from collections.abc import Callable, Iterable, Sequence

from consumer.learning.journal import Journal
from consumer.learning.publisher import Publisher
from consumer.learning.retrains import Retrains
from consumer.learning.scored import is_of_intents, overall_scores
from consumer.learning.screener import Screener, summary
from consumer.metrics import Metrics
from consumer.store.database import Store
from consumer.store.editor import Editor
from consumer.store.examples import Examples
from consumer.store.receipt import MAX_BATCH, Outcome, Receipt
from consumer.store.records import RENAMES, TOTALS
from consumer.store.selection import Effect, Selection
from consumer.store.suspects import Suspect
from policy.decision import Decision, Kind, Reason
from policy.policy import LIVE_WINDOW, Policy
from slotstream.events import Row
from slotstream.utterance import Prediction, Query, Utterance


class Curator:
    def __init__(
        self,
        store: Store,
        editor: Editor,
        screener: Screener,
        policy: Policy,
        publisher: Publisher,
        journal: Journal,
        retrains: Retrains,
        metrics: Metrics,
    ) -> None:
        self._store, self._editor, self._screener, self._policy = store, editor, screener, policy
        self._publisher, self._journal, self._retrains, self._metrics = publisher, journal, retrains, metrics

    def store(self, rows: Iterable[Row]) -> Receipt:
        """Rows that the user vouches for, which are not screened."""
        receipt = self._noting(self._editor.accept(rows))
        self._metrics.count_events(receipt)
        return receipt

    def receive(self, rows: Sequence[Row], save_cursor: Callable[[], None] = lambda: None) -> Receipt:
        """Screen a batch of the stream, and commit it with how far that has been read: both or neither."""
        with self._metrics.timing("live"):
            served = self._publisher.served
            ruling, predictions = (
                self._screener.screen(rows, served, self._publisher.reservoir) if served else (None, {})
            )
        with self._metrics.timing("store"), self._store.transaction():
            receipt = self._editor.accept(rows, ruling)
            if receipt.erased:
                self._screener.close_empty_disputes()
            self._screener.save()
            save_cursor()
        self._metrics.count_events(self._noting(receipt))
        held = receipt.outcomes[Outcome.SUSPECT] + receipt.retracted
        self._score_live(receipt.unseen, predictions, has_suspects=held > 0)
        if ruling and held:
            self._journal.record(
                self._policy.after_suspects(f"{held} events are suspects; {summary(ruling)}")
            )
        return receipt

    def retry_rejections(self) -> Receipt:
        return self._noting(self._editor.retry_rejections())

    def forget(self, selection: Selection) -> Effect:
        effect = selection.effect(self._store)
        if effect.revisions:
            self._retrains.stop()  # It has read them.
            self._policy.after_forgetting()
        with self._journal.committing():
            receipt = self._editor.forget(selection)
        self._settled(receipt)
        if any(effect):
            self._journal.record(Decision(Kind.FORGET, Reason.REQUESTED, publish=False))
        self._journal.serve_pins_and_names()
        return effect

    def unpin(self, texts: list[str]) -> int:
        removed = len(self._noting(self._editor.unpin(texts)).pin_keys)
        self._journal.serve_pins_and_names()
        return removed

    def rename(self, kind: str, old: str, new: str) -> None:
        """After a merge the model answers rightly at once, but learns better once it is retrained."""
        is_merge = f"{kind}:{new}" in TOTALS.read(self._store).labels
        self._follow_rename(self._editor.rename(kind, old, new), f"the {kind} {old} is now {new}")
        if is_merge:
            self._retrains.stop()
            with self._journal.committing():
                self._policy.ask_for_retrain()

    def undo_rename(self, place: int) -> bool:
        """Whether a retrain has to follow, since the model cannot tell apart what it has learned as one."""
        with self._journal.committing():
            is_split, receipt = self._editor.undo_rename(place)
            if is_split:
                self._retrains.stop()
                self._policy.after_forgetting()
        undone = RENAMES.read(self._store)[place]
        self._follow_rename(receipt, f"the {undone.kind} {undone.old} has its own name again")
        return is_split

    def accept(self, found: Sequence[Suspect], *, convert: bool) -> tuple[int, int]:
        """Returns how many suspects were accepted, and how many earlier examples changed with them."""
        with self._journal.committing():
            accepted, converted, receipt = self._editor.trust(found, convert=convert)
            if accepted:
                self._retrains.stop()
                self._policy.after_accepting()
            self._settled(receipt)
        if accepted:
            self._journal.record(
                Decision(Kind.ACCEPT, Reason.REQUESTED, publish=False, detail=f"{accepted} events")
            )
        return accepted, converted

    def discard(self, selection: Selection) -> int:
        with self._store.transaction():
            return self._settled(self._editor.discard(selection)).outcomes[Outcome.DELETED]

    def settle_entries(self, numbers: list[int], *, accept: bool) -> int:
        """Of the lists' entries that are held back. Newer ones are judged first, on their own."""
        self._journal.judge_lists()
        count = self._publisher.lists.release(numbers) if accept else self._editor.discard_entries(numbers)
        self._publisher.lists.erase()
        self._journal.serve_pins_and_names(f"{count} entries were {'accepted' if accept else 'discarded'}")
        return count

    def blame_unpublished(self, decision: Decision) -> bool:
        """What got past the screen and did harm must not reach a later training either."""
        served = self._publisher.served
        if not (decision.harmed and served) or self._policy.state.skips_guard:
            return False
        learned = Examples(self._store).ids_changed(self._publisher.position, 2 * MAX_BATCH)
        ruling = self._screener.blame(learned, served, of_intents=is_of_intents(decision.harmed))
        return self._noting(self._editor.accept([], ruling)).retracted > 0

    def review_suspects(self) -> None:
        if (served := self._publisher.served) and (moot := self._screener.review(served)):
            with self._store.transaction():
                cleared, _, receipt = self._editor.trust(moot)
                self._settled(receipt)
            self._journal.record(
                Decision(Kind.ACCEPT, Reason.AS_GOOD, publish=False, detail=f"{cleared} events")
            )

    def _score_live(
        self, unseen: list[Utterance], predictions: dict[Query, Prediction], *, has_suspects: bool
    ) -> None:
        """On new texts, before they are learned: the first place where drift shows."""
        if tagged := [each for each in unseen if each.query in predictions]:
            sample = tagged[:: math.ceil(len(tagged) / LIVE_WINDOW)]
            was_down = self._policy.state.live_is_down
            scores = overall_scores(sample, [predictions[each.query] for each in sample])
            self._policy.observe_live(scores, 0 if has_suspects else len(tagged))
            if self._policy.state.live_is_down and not was_down:
                self._publisher.keep_served_for_rollback()

    def _follow_rename(self, receipt: Receipt, detail: str) -> None:
        self._noting(receipt)
        self._publisher.rename(RENAMES.read(self._store)[-1:])
        self._journal.serve_pins_and_names(detail)
        self._screener.start_again()
        self.review_suspects()

    def _settled(self, receipt: Receipt) -> Receipt:
        self._screener.start_again()
        self._screener.save()
        return self._noting(receipt)

    def _noting(self, receipt: Receipt) -> Receipt:
        if receipt.erased:
            self._retrains.untrained.uncache(receipt.erased)
        if receipt.retracted and self._policy.state.skips_guard:
            self._retrains.stop()  # It has read them. It is still due, so it starts again.
        self._publisher.note_changes(receipt)
        self._publisher.lists.erase()
        return receipt
