"""An event as the screen sees it: labels that are news, or labels that replace others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from consumer.store import revisions
from consumer.store.database import Store
from consumer.store.renames import Renames
from consumer.store.revisions import merged
from consumer.store.suspects import Place
from slotstream.events import Event, Row
from slotstream.scoring import Difference, differences
from slotstream.utterance import PredictedSpan, Prediction, Utterance


@dataclass(eq=False, slots=True)
class Incoming:
    place: Place
    labeller: str | None
    labels: Utterance
    replaced: Utterance | None = None
    intent: str | None = None
    """The model's."""
    found: list[Difference] = field(default_factory=list)
    """How it differs from the model or, if it is a correction, from the labels that it replaces."""
    number: int = 0
    """The screen's count."""
    chosen: bool = False


def incoming(store: Store, rows: Sequence[Row]) -> list[Incoming]:
    """Repeats, deletions and list entries bring no labels, and a pin is the user's own word."""
    events = [
        (row, event, event.key)
        for row in rows
        if isinstance(event := row.content, Event) and not (event.deleted or event.pin or event.entry)
    ]
    stored = revisions.labels_by_key(store, [key for _, _, key in events])
    lacking = [event.utterance.text for _, event, key in events if event.id is None and key not in stored]
    by_text, renames, result = revisions.only_ones_with_texts(store, lacking), Renames(store), []
    for row, event, key in events:
        labels, old = renames.applied_to(event.utterance, math.inf), stored.get(key)
        if old is None and event.id is None:
            key, old = by_text.get(labels.query, (key, None))
        place = Place(key, row.source, row.offset)
        if old is None or old.text != labels.text:
            result.append(Incoming(place, event.labeller, labels, chosen=event.chosen))
        elif (labels := merged(old, labels)) != old:
            if changed := differences(old, _as_prediction(labels)):
                found = [_reversed(each) for each in changed]
                result.append(Incoming(place, event.labeller, labels, old, found=found))
            else:  # It only fills in what was unknown.
                added = labels._replace(intent=None) if old.intent else labels
                if old.spans is not None and not old.partial:
                    added = added.with_spans(None)
                result.append(Incoming(place, event.labeller, added))
    return result


def _as_prediction(labels: Utterance) -> Prediction:
    return Prediction(
        labels.text,
        [PredictedSpan(*span, value="", confidence=1) for span in labels.spans or ()],
        labels.intent,
    )


def _reversed(difference: Difference) -> Difference:
    kind, truth, predicted = difference
    return Difference({"missed": "extra", "extra": "missed"}.get(kind, kind), predicted, truth)
