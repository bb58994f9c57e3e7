"""Find the event inside what Kafka's tools put around it: a registry's frame, or Connect's envelope."""

from typing import TYPE_CHECKING, Any

import msgspec

from consumer.sources.frames import Frames, is_framed
from slotstream.errors import BadEvent
from slotstream.events import MAX_EVENT_BYTES, Row, decode_row

if TYPE_CHECKING:
    from slotstream.registry import Registry


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: Any
    payload: Any


class Unwrapper:
    """With a registry, its methods raise RegistryDown while a value's schema cannot be fetched."""

    def __init__(self, registry: "Registry | None" = None) -> None:
        self._frames = Frames(registry)

    def row(self, source: str, offset: int, value: bytes | None, key: bytes | None = None) -> Row:
        """A rejected event is kept as JSON wherever it could be unwrapped, so that it can be mended."""
        if value is None:
            return Row(source, offset, None, message_key=key)
        if len(value) <= MAX_EVENT_BYTES and is_framed(value):
            try:
                return _row(source, offset, _as_json(self._frames.content(value)), key)
            except BadEvent as error:
                return Row(source, offset, BadEvent(error.code, str(error)), value, key)
        return _row(source, offset, value, key)

    def payload(self, value: bytes) -> bytes:
        return self.row("", 0, value).payload or value


def _row(source: str, offset: int, value: bytes, key: bytes | None) -> Row:
    row = decode_row(source, offset, value, key)
    if not isinstance(row.content, BadEvent):  # So plain events are parsed only once.
        return row
    try:
        inner = msgspec.json.decode(row.payload, type=_Envelope).payload
    except (msgspec.DecodeError, ValueError, RecursionError):
        return row
    if inner is None:
        return Row(source, offset, None, message_key=key)
    return decode_row(source, offset, _as_json(inner), key)


def _as_json(content: Any) -> bytes:
    """A string is JSON already. In a record, null is how a schema leaves a field out."""
    if isinstance(content, bytes | str):
        return content if isinstance(content, bytes) else content.encode()
    if isinstance(content, dict):
        content = {name: value for name, value in content.items() if value is not None}
    return msgspec.json.encode(content)
