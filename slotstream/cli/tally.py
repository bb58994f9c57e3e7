"""Count what a dataset's rows turned out to be, for the summary that ends each reading."""

from collections import Counter
from collections.abc import Iterator, Mapping

from slotstream.errors import BadEvent
from slotstream.events import Event, Row, Skipped

_KINDS = {
    (True, True): "with slots and an intent",
    (True, False): "with slots only",
    (False, True): "with an intent only",
    (False, False): "with neither",
}


class Tally:
    def __init__(self) -> None:
        self.good, self.rejected, self._skipped = 0, Counter[str](), Counter[str]()
        self._examples, self._others, self._slots = (
            Counter[tuple[bool, bool]](),
            Counter[str](),
            Counter[str](),
        )

    def add(self, row: Row) -> None:
        if isinstance(content := row.content, Event):
            self.good += 1
            self._add_event(content)
        elif isinstance(content, BadEvent):
            self.rejected[content.code] += 1
        elif isinstance(content, Skipped):
            self._skipped[content.reason] += 1

    def lines(self, formats: str) -> Iterator[str]:
        skipped, rejected = self._skipped, self.rejected
        total = self.good + skipped.total() + rejected.total()
        yield f"Read {total} rows; skipped {_with_reasons(skipped)}; rejected {_with_reasons(rejected)}."
        if formats:
            kinds = {words: self._examples[kind] for kind, words in _KINDS.items()}
            counts = _listed(kinds) if self._examples or not self._others else "", _listed(self._others)
            yield f"Format: {formats}. Rows: {'; '.join(filter(None, counts))}."
        if self._slots:
            yield f"Slots: {_listed(self._slots)}."

    def _add_event(self, event: Event) -> None:
        _, spans, intent, is_partial, *_ = event.utterance
        if event.deleted:
            self._others["deletions"] += 1
        elif event.entry:
            self._others["patterns" if event.entry.is_pattern else "list values"] += 1
        else:
            self._examples[bool(spans), intent is not None] += 1
            if is_partial:
                self._slots["rows know only some"] += 1
            elif not spans:
                self._slots[
                    "rows leave them unknown" if spans is None else "rows teach that there are none"
                ] += 1


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {words}" for words, count in counts.items())


def _with_reasons(counts: Counter[str]) -> str:
    return f"{counts.total()} ({_listed(counts)})" if counts else "0"
