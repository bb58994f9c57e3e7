"""Slots marked within a text: `[Oslo](city)` as in Rasa, or `[city : Oslo]` as in MASSIVE and SLURP."""

import json
import re
from collections.abc import Callable, Iterable

from producer.formats.source import Fields
from producer.formats.unmarked import Marks
from slotstream.errors import BadEvent
from slotstream.utterance import Utterance

_NO_LINK = r"(?!https?:|mailto:)"
RASA = re.compile(
    rf"\[([^\[\]]+)\](?:\({_NO_LINK}([^():]+)(?::([^()]*(?:\([^()]*\)[^()]*)?))?\)|(?=\{{|\[\s*\{{))"
)
MASSIVE = re.compile(r"\[\s*([\w.-]+) : ([^\[\]]+)\]")
_BROKEN_RASA = re.compile(rf"\](\({_NO_LINK}|\{{| \([\w.-]+\))")
_OPENS_MASSIVE = re.compile(rf"\[\s*{_NO_LINK}[^\W\d][\w.-]* ?:")
_QUOTED = re.compile("[\"'“‘](.+)[\"'”’]")
_JSON = json.JSONDecoder()
Chunk = tuple[str, Fields | None]
"""A piece of a text, with its span's label and whatever else is known of that."""


def joined(chunks: Iterable[Chunk]) -> Fields:
    pieces, spans, length = [], Marks(), 0
    for piece, span in chunks:
        if span:
            spans.append({"start": length, "end": length + len(piece), **span})
        pieces.append(piece)
        length += len(piece)
    return {"text": "".join(pieces), "spans": spans}


def with_role(entity: Fields) -> str:
    """Without its role, a city to leave and a city to reach would be one slot."""
    name = entity["entity"].strip()
    return f"{name}.{entity['role']}" if entity.get("role") else str(name)


def details(mark: Fields, text: str) -> Fields:
    """What a span keeps besides its label. Rasa gives every entity a `value`, which is mostly its text."""
    kept = {"canonical": mark["canonical"]} if "canonical" in mark else {}
    if "entity" in mark:
        kept |= {name: mark[name] for name in ("role", "group") if mark.get(name)}
        if isinstance(value := mark.get("value"), str | int | float) and str(value).strip() != text.strip():
            kept["canonical"] = str(value)
    return kept


def from_rasa(marked: str) -> Fields:
    chunks: list[Chunk] = []
    at = 0
    while found := RASA.search(marked, at):
        chunks.append((marked[at : found.start()], None))
        text, name, value = found.groups()
        if name:
            span, at = {"label": _unquoted(name)}, found.end()
            if value:
                span |= details({"entity": name, "value": _unquoted(value)}, text)
        else:
            entity, at = _entity_in_json(marked, found.end())
            span = {"label": with_role(entity)} | details(entity, text)
        chunks.append((text, span))
    chunks.append((marked[at:], None))
    if any("]" in piece and _BROKEN_RASA.search(piece) for piece, _ in chunks[::2]):
        raise BadEvent("bad_field", "broken markup; write [value](slot), with no space or bracket inside it")
    return joined(chunks)


def from_massive(marked: str) -> Fields:
    first, *rest = MASSIVE.split(marked)
    chunks: list[Chunk] = [(first, None)]
    for label, value, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        chunks += [(value.strip(), {"label": label}), (after, None)]
    if any(_OPENS_MASSIVE.search(piece) for piece, span in chunks if not span):
        raise BadEvent("bad_field", "broken markup; write [slot : value], with no bracket inside it")
    return joined(chunks)


def from_either(marked: str) -> Fields:
    if "[" not in marked and "]" not in marked:
        return {"text": marked, "spans": Marks()}
    is_massive = ":" in marked and _OPENS_MASSIVE.search(marked) and not RASA.search(marked)
    return (from_massive if is_massive else from_rasa)(marked)


def briefly(utterance: Utterance) -> str:
    """As people type it, with a role as part of the slot's name."""
    return _marked(utterance, lambda label: {"entity": label})


def to_rasa(utterance: Utterance) -> str:
    return _marked(utterance, _entity_and_role)


def _entity_and_role(label: str) -> Fields:
    entity, _, role = label.rpartition(".")
    return {"entity": entity, "role": role} if entity and role else {"entity": label}


def _marked(utterance: Utterance, as_entity: Callable[[str], Fields]) -> str:
    pieces, at, values = [], 0, dict(utterance.canonicals)
    for start, end, label in utterance.spans or ():
        entity = as_entity(label) | ({"value": values[start]} if start in values else {})
        is_plain = len(entity) == 1 and re.fullmatch(r"[\w.-]+", label)
        slot = f"({label})" if is_plain else json.dumps(entity, ensure_ascii=False)
        pieces += [utterance.text[at:start], f"[{utterance.text[start:end]}]{slot}"]
        at = end
    return "".join(pieces) + utterance.text[at:]


def _unquoted(name: str) -> str:
    return found[1].strip() if (found := _QUOTED.fullmatch(name := name.strip())) else name


def _entity_in_json(marked: str, start: int) -> tuple[Fields, int]:
    try:
        given, end = _JSON.raw_decode(marked, start)
        entities = {with_role(entity): entity for entity in (given if isinstance(given, list) else [given])}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadEvent("bad_field", 'broken markup; write [value]{"entity": "slot"}') from None
    if len(entities) > 1:
        raise BadEvent("span_overlap", f"one value has {len(entities)} slots; keep one")
    return entities.popitem()[1], end
