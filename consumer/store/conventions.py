"""What a set of suspects says that labels now mean, and what that makes of the examples from before them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from consumer.store import revisions
from consumer.store.database import Store
from consumer.store.renames import Renames, has_label
from consumer.store.revisions import Revision
from consumer.store.suspects import Suspect
from policy.screening import CORRECTION, LEAST_EVENTS, Topic
from slotstream.scoring import Difference
from slotstream.utterance import Utterance

_LEAST_SHARE, _LEAST_OF_A_LABEL, _MOST_PARTS = 0.6, 3, 3


class Shift(NamedTuple):
    """One way in which suspects differ: in `events` of the `among` that have the label, since they began."""

    difference: Difference
    events: int
    among: int
    is_convention: bool
    """The label is seldom used in the old way any more."""

    @property
    def label(self) -> str:
        kind, given, before = self.difference
        return f"{'intent' if kind == 'intent' else 'slot'}:{before or given}"

    @property
    def is_decisive(self) -> bool:
        return self.events >= _LEAST_SHARE * self.among

    def __str__(self) -> str:
        return f"{in_words(self.difference)} in {self.events / self.among:.0%} of {self.among} events"


def in_words(difference: Difference) -> str:
    kind, given, before = difference
    return {
        "intent": f"the intent `{before}` is now `{given}`",
        "slot": f"`{before}` is now `{given}`",
        "edges": f"`{before}` has other edges",
        "extra": f"`{before}` is no longer labelled",
        "missed": f"`{given}` is labelled where it was not",
    }[kind]


def shifts(store: Store, found: Sequence[Suspect]) -> list[Shift]:
    """Commonest first. Corrections change only their own examples, so they make no convention."""
    if not found:
        return []
    counts, of_new = Counter[Difference](), Counter[Difference]()
    among = Counter[str]()
    for suspect in found:
        distinct = set(suspect.doubt.differences)
        counts.update(distinct)
        of_new.update(distinct if suspect.doubt.topic.kind != CORRECTION else ())
        differing = {Shift(each, 0, 0, False).label for each in distinct}
        replacing = {f"{'intent' if kind == 'intent' else 'slot'}:{given}" for kind, given, _ in distinct}
        among.update(differing | (set(suspect.revision.utterance.labels) - replacing))
    window = "stored_at BETWEEN ? AND ?", found[0].revision.stored_at, found[-1].revision.stored_at
    among.update(label for each in revisions.current(store, *window) for label in each.utterance.labels)
    by_label = defaultdict[tuple[str, bool], list[Shift]](list)
    for difference, count in counts.most_common():
        shift = Shift(difference, count, among[Shift(difference, 0, 0, False).label], False)
        by_label[shift.label, difference.kind == "missed"].append(shift)
    result = []
    for ways in by_label.values():
        main = sum(of_new[each.difference] for each in ways[:_MOST_PARTS])
        is_convention = len(found) >= LEAST_EVENTS and main >= max(
            _LEAST_OF_A_LABEL, _LEAST_SHARE * ways[0].among
        )
        result += [ways[0]._replace(is_convention=is_convention), *ways[1:]]
    return sorted(result, key=lambda each: -each.events)


def still_in_use(store: Store, found: Iterable[Suspect]) -> list[Suspect]:
    """Those after which the stream has not gone back to the old way."""
    by_topic, lasting = defaultdict[Topic, list[Suspect]](list), []
    for each in found:
        by_topic[each.doubt.topic].append(each)
    for (kind, label, _), own in by_topic.items():
        condition, *parameters = (
            has_label("intent" if kind == "intent" else "slot", label) if label else ("1",)
        )
        query = f"SELECT count(*) FROM examples WHERE stored_at > ? AND {condition}"
        if store.value(query, own[-1].revision.stored_at, *parameters) < LEAST_EVENTS:
            lasting += own
    return sorted(lasting, key=lambda each: each.revision.stored_at)


def outdated(store: Store, found: Sequence[Suspect]) -> Iterator[tuple[Revision, Utterance | None]]:
    """Each example from before the suspects that they contradict, with its new labels if those are clear."""
    conventions = [each for each in shifts(store, found) if each.is_convention]
    if not conventions:
        return
    added = {each.difference.truth for each in conventions if each.difference.kind == "missed"}
    changed = {each.label: each for each in conventions if each.difference.kind != "missed"}
    lacks_a_slot = _lacking(added, found, Renames(store))
    earlier = (
        "stored_at < ? AND NOT set_aside AND exact IS NOT 'pinned' ORDER BY id",
        found[0].revision.stored_at,
    )
    for revision in revisions.current(store, *earlier):
        own = [changed[label] for label in revision.utterance.labels if label in changed]
        if lacks_a_slot(revision.utterance) or any(
            each.difference.kind == "edges" or not each.is_decisive for each in own
        ):
            yield revision, None
        elif own:
            yield (
                revision,
                _converted(revision.utterance, {each.label: each.difference.truth for each in own}),
            )


def _converted(old: Utterance, names: dict[str, str | None]) -> Utterance:
    spans = (
        span._replace(label=name)
        for span in old.spans or ()
        if (name := names.get(f"slot:{span.label}", span.label))
    )
    converted = old if old.spans is None else old.with_spans(spans)
    return converted._replace(intent=names.get(f"intent:{old.intent}", old.intent))


def _lacking(
    slots: set[str | None], found: Sequence[Suspect], renames: Renames
) -> Callable[[Utterance], bool]:
    """Whether a text has, outside its spans, a value that the suspects give to one of these slots."""
    labelled = (renames.applied_to(each.revision.sent, each.revision.stored_at) for each in found)
    values = {
        _words(text[start:end])
        for text, spans, *_ in labelled
        for start, end, slot in spans or ()
        if slot in slots
    }
    lengths = set(map(len, values)) - {0}

    def lacks(old: Utterance) -> bool:
        if not lengths or old.spans is None or old.partial:
            return False
        edges = [0, *(edge for start, end, _ in old.spans for edge in (start, end)), len(old.text)]
        gaps = [_words(old.text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        return any(
            gap[at : at + size] in values for gap in gaps for size in lengths for at in range(len(gap))
        )

    return lacks


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))
