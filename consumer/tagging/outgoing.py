"""What is written for each record that is read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from consumer.sources.frames import is_framed
from consumer.sources.unwrapping import Unwrapper
from slotstream.errors import BadEvent
from slotstream.events import MAX_EVENT_BYTES
from slotstream.messages import Answered, Answerer, Tags, unread

ERROR_HEADER = "slotstream-error"
_SCHEMA_HEADER = "__value_schema_id"

Headers = list[tuple[str, bytes | None]]


class Outgoing(NamedTuple):
    record: Any
    """As it was read. Its key and its time are kept."""
    value: bytes | None
    headers: Headers
    error: str | None = None

    def smaller(self) -> "Outgoing | None":
        """What to try when the topic refuses it for its size: no answer, and at last only where it is."""
        record = self.record
        if self.value is not record.value:
            error = self.error or "with its answer, it is too large for this topic"
            return Outgoing(record, record.value, _marked(record.headers, error), error)
        if record.value is None:
            return None
        error = f"it is too large for this topic; it stays at {place_of(record)}"
        return _Pointer(record, unread(b"", error).value, _marked([], error), error)


class _Pointer(Outgoing):
    def smaller(self) -> None:
        return None


def place_of(record: Any) -> str:
    return f"{record.topic}[{record.partition}]:{record.offset}"


def answered(records: Sequence[Any], model: Tags, answerer: Answerer, unwrapper: Unwrapper) -> list[Outgoing]:
    """It raises RegistryDown while a schema cannot be fetched, which says nothing of the message."""
    contents = [_content(record, unwrapper) for record in records]
    answers = iter(answerer.answer(model, [each for each in contents if isinstance(each, bytes)]))
    messages = []
    for record, content in zip(records, contents, strict=True):
        if content is None:  # A tombstone, which a compacted topic needs as it is.
            messages.append(Outgoing(record, None, record.headers))
            continue
        value, error = next(answers) if isinstance(content, bytes) else content
        headers = record.headers and [
            each for each in record.headers if each[0] not in (_SCHEMA_HEADER, ERROR_HEADER)
        ]
        messages.append(Outgoing(record, value, _marked(headers, error) if error else headers, error))
    return messages


def _marked(headers: Headers, error: str) -> Headers:
    return [*headers, (ERROR_HEADER, error.encode())]


def _content(record: Any, unwrapper: Unwrapper) -> bytes | Answered | None:
    """The JSON within a registry's frame or Connect's envelope, as the daemon finds it."""
    value: bytes | None = record.value
    if value is None:
        return None
    if record.headers:
        value = (dict(record.headers).get(_SCHEMA_HEADER) or b"") + value
    if len(value) > MAX_EVENT_BYTES or not (is_framed(value) or b'"payload"' in value):
        return value
    row = unwrapper.row("", 0, value)
    if isinstance(row.content, BadEvent) and is_framed(row.payload):
        return unread(value, str(row.content))
    return None if row.content is None else row.payload
