"""Slots marked within a text: `[Oslo](city)` as in Rasa, or `[city : Oslo]` as in MASSIVE and SLURP."""

import json
import re
from collections.abc import Iterable
from typing import Any

from producer.formats.source import Fields
from slotstream.errors import BadEvent
from slotstream.utterance import Utterance

RASA = re.compile(r"\[([^\[\]]+)\](?:\(([^():]+)(?::[^()]*(?:\([^()]*\)[^()]*)?)?\)|(?=\{|\[\s*\{))")
MASSIVE = re.compile(r"\[\s*([\w.-]+) : ([^\[\]]+)\]")
_BROKEN_RASA = re.compile(r"\][({]|\] \([\w.-]+\)")
_OPENS_MASSIVE = re.compile(r"\[\s*[^\W\d][\w.-]* ?:")
_JSON = json.JSONDecoder()


def joined(chunks: Iterable[tuple[str, str | None]]) -> Fields:
    """From pieces of a text, each with its slot or None."""
    pieces, spans, length = [], [], 0
    for piece, label in chunks:
        if label is not None:
            spans.append({"start": length, "end": length + len(piece), "label": label})
        pieces.append(piece)
        length += len(piece)
    return {"text": "".join(pieces), "spans": spans}


def with_role(entity: dict[str, Any]) -> Any:
    """Without its role, a city to leave and a city to reach would be one slot."""
    return f"{entity['entity']}.{entity['role']}" if entity.get("role") else entity["entity"]


def from_rasa(marked: str) -> Fields:
    chunks: list[tuple[str, str | None]] = []
    at = 0
    while found := RASA.search(marked, at):
        chunks.append((marked[at : found.start()], None))
        label, at = (found[2], found.end()) if found[2] else _label_in_json(marked, found.end())
        chunks.append((found[1], label))
    chunks.append((marked[at:], None))
    if any(_BROKEN_RASA.search(piece) for piece, label in chunks if label is None):
        raise BadEvent("bad_field", "broken markup; write [value](slot), with no space or bracket inside it")
    return joined(chunks)


def from_massive(marked: str) -> Fields:
    first, *rest = MASSIVE.split(marked)
    chunks: list[tuple[str, str | None]] = [(first, None)]
    for label, value, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        chunks += [(value.strip(), label), (after, None)]
    if any(_OPENS_MASSIVE.search(piece) for piece, label in chunks if label is None):
        raise BadEvent("bad_field", "broken markup; write [slot : value], with no bracket inside it")
    return joined(chunks)


def from_either(marked: str) -> Fields:
    return (from_massive if _OPENS_MASSIVE.search(marked) and not RASA.search(marked) else from_rasa)(marked)


def to_rasa(utterance: Utterance) -> str:
    pieces, at = [], 0
    for start, end, label in utterance.spans or ():
        slot = f"({label})" if re.fullmatch(r"[\w.-]+", label) else json.dumps({"entity": label})
        pieces += [utterance.text[at:start], f"[{utterance.text[start:end]}]{slot}"]
        at = end
    return "".join(pieces) + utterance.text[at:]


def _label_in_json(marked: str, start: int) -> tuple[str, int]:
    try:
        entities, end = _JSON.raw_decode(marked, start)
        labels = {with_role(entity) for entity in (entities if isinstance(entities, list) else [entities])}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadEvent("bad_field", 'broken markup; write [value]{"entity": "slot"}') from None
    if len(labels) > 1:
        raise BadEvent("span_overlap", f"one value has {len(labels)} slots; keep one")
    return labels.pop(), end
