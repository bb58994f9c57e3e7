"""Tell whose JSON record this is, and have it read."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from producer.formats import carried, doccano, flat, label_studio, marks, markup, prodigy
from producer.formats.flat import holds
from producer.formats.reading import Reading
from producer.formats.source import Content, Fields, Unread
from slotstream.errors import BadEvent
from slotstream.event_fields import EntryFields, EventFields
from slotstream.events import Skipped

Convert = Callable[[Fields, Reading], Content | Sequence[Content]]
OTHER_SPLIT = Skipped("of another --split")
_ANSWERS = ("accept", "reject", "ignore")
_OF_AN_EXAMPLE = EventFields.__optional_keys__ - {"slot"}
_OF_AN_ENTRY = _OF_AN_EXAMPLE | EntryFields.__annotations__.keys()


def read(record: Any, reading: Reading, as_written: bytes | None = None) -> Sequence[Content]:
    if isinstance(record, list) and len(record) == 2 and isinstance(record[1], dict):  # spaCy's TRAIN_DATA.
        record = {"ents" if key == "entities" else key: value for key, value in record[1].items()} | {
            "text": record[0]
        }
    dialect = dialect_of(record, reading)
    reading.notes.formats.add(dialect)
    if dialect != "events":
        return converted(DIALECTS[dialect], dialect, record, reading)
    if isinstance(record, dict) and not record.keys() <= _OF_AN_EXAMPLE:
        known = _OF_AN_EXAMPLE if record.get("text") else _OF_AN_ENTRY
        reading.notes.unread(key for key, value in record.items() if value and key not in known)
    return [as_written or as_json(record)]


def converted(convert: Convert, dialect: str, record: Any, reading: Reading) -> Sequence[Content]:
    try:
        content = convert(record, reading)
    except BadEvent as error:
        return [Unread(error, record)]
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = (
            f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else "a field has the wrong type"
        )
        return [Unread(BadEvent("bad_field", f"not a {dialect} record: {cause}"), record)]
    return [content] if isinstance(content, dict | bytes | Skipped | Unread) else content


def as_json(fields: object) -> bytes:
    try:
        return to_json(fields, fallback=str)
    except PydanticSerializationError:  # A text that is not Unicode goes on, for the decoder to say so.
        return json.dumps(fields, ensure_ascii=False, default=str).encode(errors="surrogatepass")


def dialect_of(record: Any, reading: Reading) -> str:
    if not isinstance(record, dict) or reading.format == "events":
        return "events"
    if reading.format in DIALECTS:
        return reading.format
    if record.get("answer") in _ANSWERS:
        return "prodigy"
    if (
        carried.KEY in record
        and "annotation_id" not in record
        and record.keys() & {"options", "cats", "label"}
    ):
        return "prodigy" if "options" in record else "doccano"
    if "annot_utt" in record or "sentence_annotation" in record:
        return "massive"
    if holds(record.get("tokens"), dict) or isinstance(record.get("spans"), dict):
        return "spacy"
    if _is_an_event(record):
        return "events"
    if "userInput" in record:
        return "restaurants-8k"
    if holds(record.get("data"), dict) and "annotation_id" not in record:
        return "snips"
    if (
        isinstance(record.get("data"), dict)
        or "annotation_id" in record
        or {"result", "task"} <= record.keys()
    ):
        return "label-studio"
    if "intent" in record and record.keys() & {"text", "tokens"} and not flat.has_slots(record):
        return "events"
    if "ents" in record or isinstance(record.get("cats"), dict):
        return "spacy"
    has_lists = any(
        isinstance(record.get(key), list) for key in ("label", "labels", "entities", "annotations")
    )
    return "doccano" if has_lists and not record.keys() & {"tokens", "words"} else "huggingface"


def _is_an_event(record: Fields) -> bool:
    spans, tags = record.get("spans"), record.get("tags")
    if spans is not None:
        return not holds(spans, list)
    if record.get("deleted") is True or (
        record.get("slot") and record.keys() & {"value", "pattern"} and not record.get("text")
    ):
        return True
    return (
        record.keys() <= _OF_AN_EXAMPLE
        if tags is None
        else (tags == [] or holds(tags, str)) and holds(record.get("tokens"), str)
    )


def _massive(record: Fields, reading: Reading) -> Content:
    if record.get("partition") and not reading.wants(record["partition"]):
        return OTHER_SPLIT
    reading.notes.unread(record.keys() & {"scenario", "action"})
    fields = markup.from_massive(
        record["sentence_annotation" if "sentence_annotation" in record else "annot_utt"]
    )
    return fields | {"spans": list(fields["spans"]), "intent": record.get("intent")}


def _snips(record: Fields, _: Reading) -> Fields:
    """Dialogflow's phrases have the same shape, with the slot in `alias`."""
    labels = (chunk.get("slot_name") or chunk.get("entity") or chunk.get("alias") for chunk in record["data"])
    chunks = (
        (chunk["text"], label and {"label": label})
        for chunk, label in zip(record["data"], labels, strict=True)
    )
    return markup.joined(chunks) | {"intent": record.get("intent")}


def _restaurants(record: Fields, reading: Reading) -> Fields:
    known = "userInput", "labels", "splitKey", "context"
    reading.notes.unread(key for key, value in record.items() if value and key not in known)
    text = record["userInput"]["text"]
    places = [(each["valueSpan"], each["slot"]) for each in record.get("labels") or ()]
    triples = [(at.get("startIndex") or 0, at["endIndex"], slot) for at, slot in places]
    expects = (record.get("context") or {}).get("requestedSlots")
    return {"text": text, "spans": marks.located(text, triples, reading), "expects": expects}


DIALECTS: dict[str, Convert] = {
    "prodigy": prodigy.read,
    "label-studio": label_studio.read,
    "spacy": flat.read,
    "doccano": doccano.read,
    "huggingface": flat.read,
    "massive": _massive,
    "snips": _snips,
    "restaurants-8k": _restaurants,
}
