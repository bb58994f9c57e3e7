"""Write a model's guesses as tasks that Label Studio, doccano or Prodigy imports.

Our readers take the tool's export, and give each event its task's `id`, `expects`, `holdout` and `chosen`.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

from producer.formats import carried, doccano
from producer.formats.records import as_json
from producer.formats.source import Fields
from slotstream.utterance import Prediction

TOOLS = ("label-studio", "doccano", "prodigy")
MODEL_NAME = "slotstream"
"""With no version: a Label Studio project shows only guesses with the name that its first ones had."""
_TEXT, _SLOTS, _INTENT = "text", "slots", "intent"  # The labelling XML's names.


class Task(NamedTuple):
    guess: Prediction
    """Its `expects` is carried too."""
    reason: str
    """Shown to the labeller."""
    stored: bool
    """It is about an example that is stored already, which deleting an annotation must never delete."""
    id: str | None = None
    holdout: bool = True
    chosen: bool = False


def write(
    tasks: Iterable[Task], tool: str, file: BinaryIO, slots: Sequence[str] = (), intents: Sequence[str] = ()
) -> int:
    """Returns how many. Prodigy offers the labeller the `slots` and `intents` that each task lists."""
    if tool not in TOOLS:
        raise ValueError(f"unknown tool {tool!r}; choose from {', '.join(TOOLS)}")
    count = 0
    for count, task in enumerate(tasks, 1):
        if tool == "label-studio":  # It takes an array, and no JSON Lines.
            file.write((b"[\n" if count == 1 else b",\n") + as_json(_for_label_studio(task)))
        else:
            record = _for_doccano(task) if tool == "doccano" else _for_prodigy(task, slots, intents)
            file.write(as_json(record) + b"\n")
    if tool == "label-studio":
        file.write(b"\n]\n" if count else b"[]\n")
    return count


def labelling_xml(slots: Iterable[str], intents: Iterable[str]) -> str:
    """Label Studio's labelling interface for these tasks."""
    view = ElementTree.Element("View")

    def control(tag: str, name: str, item: str, values: Iterable[str], **more: str) -> None:
        if values := sorted(values):
            parent = ElementTree.SubElement(view, tag, {"name": name, "toName": _TEXT} | more)
            parent.extend(ElementTree.Element(item, value=value) for value in values)

    ElementTree.SubElement(view, "Header", value=f"${carried.REASON}")
    control("Labels", _SLOTS, "Label", slots)
    ElementTree.SubElement(view, "Text", name=_TEXT, value="$text")
    control("Choices", _INTENT, "Choice", intents, choice="single", showInline="true")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def as_prediction(guess: Prediction) -> Fields:
    """For Label Studio, whose page counts code points. The score is that of the least sure part."""
    parts = [
        (_SLOTS, "labels", s.confidence, {"start": s.start, "end": s.end, "text": s.value}, s.label)
        for s in guess.spans
    ]
    if guess.intent is not None:
        parts.append((_INTENT, "choices", guess.intent_confidence or 0.0, {}, guess.intent))
    results: list[Fields] = [
        {
            "from_name": name,
            "to_name": _TEXT,
            "type": kind,
            "value": at | {kind: [label]},
            "score": score,
        }
        for name, kind, score, at, label in parts
    ]
    return {
        "model_version": MODEL_NAME,
        "score": min((each["score"] for each in results), default=0.0),
        "result": results,
    }


def _for_label_studio(task: Task) -> Fields:
    data = {"text": task.guess.text, carried.REASON: _shown(task), carried.KEY: _notes(task)}
    return {"data": data, "predictions": [as_prediction(task.guess)]}


def _for_doccano(task: Task) -> Fields:
    """For a project of "intent detection and slot filling". Its page counts UTF-16 units."""
    guess = task.guess
    units = list(accumulate((1 + (character > "\uffff") for character in guess.text), initial=0))
    record: Fields = {
        "text": guess.text,
        "entities": [[units[span.start], units[span.end], span.label] for span in guess.spans],
        "cats": [] if guess.intent is None else [guess.intent],
        carried.REASON: _shown(task),
    }
    guessed = [carried.fingerprint(record[key]) for key in doccano.GUESSED]
    return record | {carried.KEY: _notes(task) | {"guess": guessed}}


def _for_prodigy(task: Task, slots: Sequence[str], intents: Sequence[str]) -> Fields:
    """For its `blocks` interface. Its page selects whole tokens, and keeps their offsets as given."""
    guess, text, places = task.guess, task.guess.text, _token_places(task.guess)
    firsts, lasts = ({place[edge]: number for number, place in enumerate(places)} for edge in (0, 1))
    offered = sorted({*intents, guess.intent or ""} - {""})
    blocks = [{"view_id": "ner_manual"}, *[{"view_id": "choice", "text": None}] * bool(offered)]
    return {
        "text": text,
        "tokens": [
            {
                "text": text[start:end],
                "start": start,
                "end": end,
                "id": n,
                "ws": text[end : end + 1].isspace(),
            }
            for n, (start, end) in enumerate(places)
        ],
        "spans": [
            {"start": s.start, "end": s.end, "label": s.label}
            | {"token_start": firsts[s.start], "token_end": lasts[s.end]}
            for s in guess.spans
        ],
        "options": [{"id": intent, "text": intent} for intent in offered],
        "accept": [] if guess.intent is None else [guess.intent],
        "meta": {carried.REASON: _shown(task)},
        "config": {"blocks": blocks, "labels": sorted({*slots, *(span.label for span in guess.spans)})},
        carried.KEY: _notes(task),
    }


def _token_places(guess: Prediction) -> list[tuple[int, int]]:
    """The tagger's tokens, cut again where a span ends within a word."""
    from slotstream.taggers.tokeniser import tokenise

    edges = {edge for span in guess.spans for edge in (span.start, span.end)}
    edges.update(tokenise([guess.text]).offsets.ravel().tolist())
    return [(start, end) for start, end in pairwise(sorted(edges)) if not guess.text[start:end].isspace()]


def _shown(task: Task) -> str:
    asked = ", ".join(task.guess.expects)
    return " · ".join(filter(None, (task.reason, asked and f"the assistant had asked for: {asked}")))


def _notes(task: Task) -> Fields:
    """In one object, since doccano puts a row's fields through a data frame, which alters their types."""
    notes = {
        "stored": task.stored,
        "id": task.id,
        "expects": list(task.guess.expects) or None,
        "holdout": None if task.holdout else False,
        "chosen": task.chosen or None,
    }
    return {name: value for name, value in notes.items() if value is not None}
