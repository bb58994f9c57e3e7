"""Write events as Avro, in a schema registry's frame."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro

from slotstream.events import Event, encode
from slotstream.registry import Registry


def _optional(**types: Any) -> list[dict[str, Any]]:
    """So that a later version can add a field, and stay compatible both ways."""
    return [{"name": name, "type": ["null", kind], "default": None} for name, kind in types.items()]


_STRINGS = {"type": "array", "items": "string"}
_SPAN = {
    "type": "record",
    "name": "Span",
    "fields": [
        {"name": "start", "type": "int"},
        {"name": "end", "type": "int"},
        {"name": "label", "type": "string"},
        *_optional(canonical="string"),
    ],
}
SCHEMA = {
    "type": "record",
    "name": "Event",
    "namespace": "slotstream",
    "fields": [
        *_optional(id="string", text="string", spans={"type": "array", "items": _SPAN}, intent="string"),
        *_optional(deleted="boolean", holdout="boolean", restore="boolean", numbered="boolean"),
        *_optional(labeller="string", updated_at="double", pin="boolean"),
        *_optional(partial="boolean", expects=_STRINGS, chosen="boolean"),
        *_optional(slot="string", value="string", synonyms=_STRINGS, pattern="string"),
    ],
}


def encoder(registry: Registry, topic: str) -> Callable[[Event], bytes]:
    """Registers the schema, under the subject that Confluent's clients look in."""
    frame = b"\0" + registry.register(f"{topic}-value", SCHEMA).to_bytes(4)
    schema = fastavro.parse_schema(SCHEMA)

    def as_avro(event: Event) -> bytes:
        body = io.BytesIO()
        # Strictly, so that a field which the schema lacks is an error and not a loss.
        fastavro.schemaless_writer(body, schema, json.loads(encode(event)), strict_allow_default=True)
        return frame + body.getvalue()

    return as_avro
