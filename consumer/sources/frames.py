"""Turn a value in a schema registry's frame into JSON, and name the frames that cannot be read."""

import io
import json
from codecs import BOM_UTF8
from typing import TYPE_CHECKING, Any
from uuid import UUID

from cachetools import TTLCache

from slotstream.errors import BadEvent

if TYPE_CHECKING:
    from slotstream.registry import Registry, Schema

_BY_ID, _BY_GUID = b"\0", b"\1"
_NAME_ENDS = {_BY_ID: 5, _BY_GUID: 17}
_OTHER_FRAMES = {
    b"\3\0": "the frame of AWS Glue's schema registry",
    b"\3\5": "the compressed frame of AWS Glue's schema registry",
    b"\xc3\1": "Avro's single-object encoding",
    b"Obj\1": "an Avro container file",
    b"\x1f\x8b": "a gzip file",
    b"\0{\0": "UTF-16",
}
_STARTS = (*_NAME_ENDS, *_OTHER_FRAMES)
_MOST_SCHEMAS, _KNOWN_SECONDS, _UNKNOWN_SECONDS = 1000, 86_400, 10


def is_framed(value: bytes) -> bool:
    return value.startswith(_STARTS)


class Frames:
    def __init__(self, registry: "Registry | None") -> None:
        self._registry = registry
        self._avro: TTLCache[int | UUID, Any] = TTLCache(_MOST_SCHEMAS, _KNOWN_SECONDS)
        self._others: TTLCache[int | UUID, str] = TTLCache(_MOST_SCHEMAS, _KNOWN_SECONDS)
        self._unusable: TTLCache[int | UUID, str] = TTLCache(_MOST_SCHEMAS, _UNKNOWN_SECONDS)

    def content(self, value: bytes) -> Any:
        """JSON as bytes, or what Avro held. Raises BadEvent, or RegistryDown if that cannot be known yet."""
        for start, frame in _OTHER_FRAMES.items():
            if value.startswith(start):
                raise _unread(f"{frame} is not read; send JSON in UTF-8, or Avro in Confluent's frame")
        end = _NAME_ENDS[value[:1]]
        if len(value) <= end:
            raise _unread("a schema registry's frame is cut short")
        name = int.from_bytes(value[1:end]) if value[:1] == _BY_ID else UUID(bytes=value[1:end])
        body = value[end:]
        if self._registry is None:
            why = f"Avro or Protobuf of schema {name}, in a registry's frame; Avro needs --schema-registry"
        else:
            self._look_up(self._registry, name)
            if (schema := self._avro.get(name)) is not None:
                return _from_avro(body, schema, name)
            if (kind := self._others.get(name)) == "JSON":
                return body
            why = self._unusable.get(name) or f"schema {name} is {str(kind).title()}, which is not read"
        text = body.removeprefix(BOM_UTF8).strip()
        if text.startswith(b"{") and text.endswith(b"}"):  # JSON needs no schema.
            return body
        raise _unread(why)

    def _look_up(self, registry: "Registry", name: int | UUID) -> None:
        if name in self._avro or name in self._others or name in self._unusable:
            return
        from fastavro.schema import SchemaParseException

        from slotstream.registry import NotRegistered

        try:
            if (schema := registry.schema(name)).schema_type == "AVRO":
                self._avro[name] = _parsed(registry, schema, {}, set())
            else:
                self._others[name] = schema.schema_type
        except NotRegistered as error:
            self._unusable[name] = f"schema {name} is unknown: {error}"
        except (SchemaParseException, ValueError, KeyError, TypeError) as error:
            self._unusable[name] = f"schema {name} is not valid Avro: {error}"


def _parsed(registry: "Registry", schema: "Schema", named: dict[str, Any], met: set[tuple[str, int]]) -> Any:
    """The types that it refers to are parsed first, into `named`."""
    from fastavro import parse_schema

    for reference in schema.references or ():
        if (reference.subject, reference.version) not in met:
            met.add((reference.subject, reference.version))
            _parsed(registry, registry.schema(reference), named, met)
    return parse_schema(json.loads(schema.schema), named)


def _from_avro(body: bytes, schema: Any, name: int | UUID) -> Any:
    from fastavro import schemaless_reader

    try:
        content = schemaless_reader(stream := io.BytesIO(body), schema, None)
    except Exception as error:  # Damaged Avro raises all kinds. Their messages can quote the text.
        raise _unread(f"the Avro does not fit schema {name} ({type(error).__name__})") from None
    if stream.read(1):
        raise _unread(f"the Avro does not fit schema {name} (bytes are left over)")
    return content


def _unread(reason: str) -> BadEvent:
    return BadEvent("bad_json", reason)
