"""The names that labels go by. Revisions keep their labels as sent too, so that a rename can be undone."""

import json
import math

from consumer.store.database import Condition, Store
from consumer.store.records import RENAMES, Rename
from slotstream.utterance import Utterance


def has_label(kind: str, name: str) -> Condition:
    return ("instr(spans, ?)", as_span_end(name)) if kind == "slot" else ("intent = ?", name)


def expecting(slot: str) -> Condition:
    return "EXISTS (SELECT 1 FROM json_each(expects) WHERE value = ?)", slot


def as_span_end(slot: str) -> str:
    return f",{json.dumps(slot, ensure_ascii=False)}]"


def in_force(log: list[Rename]) -> dict[int, Rename]:
    """By their places in the log."""
    undone = {each.undoes for each in log}
    return {place: each for place, each in enumerate(log) if each.undoes is None and place not in undone}


class Renames:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.log = RENAMES.read(store)
        self._names: dict[int, dict[tuple[str, str], str]] = {}

    def append(self, rename: Rename) -> None:
        self.log, self._names = [*self.log, rename], {}
        RENAMES.write(self._store, self.log)

    def replace_last(self, rename: Rename) -> None:
        self.log = self.log[:-1]
        self.append(rename)

    def applied_to(self, sent: Utterance, stored_at: float) -> Utterance:
        if not self.log:
            return sent
        spans, intent, names = sent.spans, sent.intent, self._names_at(stored_at)
        return sent._replace(
            spans=spans and tuple(s._replace(label=names.get(("slot", s.label), s.label)) for s in spans),
            intent=intent and names.get(("intent", intent), intent),
            expects=tuple(sorted({names.get(("slot", slot), slot) for slot in sent.expects})),
        )

    def name_now(self, kind: str, name: str, stored_at: float = math.inf) -> str:
        return self._names_at(stored_at).get((kind, name), name)

    def _names_at(self, stored_at: float) -> dict[tuple[str, str], str]:
        return self._names_after(sum(each.time <= stored_at for each in self.log))

    def _names_after(self, count: int) -> dict[tuple[str, str], str]:
        """What each name means now, if it was sent after so many entries of the log."""
        if count not in self._names:
            names: dict[tuple[str, str], str] = {}
            for place, each in in_force(self.log).items():
                names |= {
                    sent: each.new for sent, now in names.items() if (sent[0], now) == (each.kind, each.old)
                }
                names.setdefault((each.kind, each.old), each.new)
                if place < count:  # A name that has come back into use means itself again.
                    names.pop((each.kind, each.new), None)
            self._names[count] = names
        return self._names[count]
