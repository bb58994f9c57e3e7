"""Add a model's answer to a message of the user's own: a Kafka value, or a line of JSON Lines.

The answer goes under one field, which no reader takes for labels. The rest stays as it was, byte for byte.
"""

from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
from pydantic_core import from_json, to_json

from slotstream.errors import BadEvent
from slotstream.events import ANSWER_FIELD, MAX_EVENT_BYTES, check_text, checked_expects
from slotstream.utterance import Prediction, Query

_OPENING = f',"{ANSWER_FIELD}":'.encode()


class Tags(Protocol):
    """A `Model`, or a `Client` of a server that has one."""

    def tag(
        self, texts: Iterable[str | Query], *, expects: Iterable[str] = (), top: int = 0
    ) -> list[Prediction]: ...


class Answered(NamedTuple):
    value: bytes
    """Always a JSON object."""
    error: str | None = None
    """Why it has no answer. It never quotes the message."""


class Answerer:
    def __init__(self, text_field: str = "text", expects: Iterable[str] = (), top: int = 0) -> None:
        self._text_field, self._expects, self._top = text_field, checked_expects(expects), top

    def answer(self, model: Tags, values: Sequence[bytes]) -> list[Answered]:
        """One for each value, in order. A bad one is passed on with its error."""
        messages, queries = list[bytes | Answered](), list[str | Query]()
        for value in values:
            try:
                message, fields = _opened(value)
            except BadEvent as error:
                messages.append(unread(value, str(error)))
                continue
            try:
                queries.append(self._query(fields))
                messages.append(message)
            except BadEvent as error:
                messages.append(_with_error(message, str(error)))
        answers = map(msgspec.json.encode, model.tag(queries, expects=self._expects, top=self._top))
        return [Answered(_with(m, next(answers))) if isinstance(m, bytes) else m for m in messages]

    def _query(self, fields: dict[str, Any]) -> str | Query:
        text, expects = fields.get(self._text_field), fields.get("expects")
        if not isinstance(text, str):
            raise BadEvent(
                "bad_field", f"no string in `{self._text_field}`; --text-field names another field"
            )
        check_text(text)
        if expects is None:
            return text
        if not (isinstance(expects, list) and all(isinstance(each, str) for each in expects)):
            raise BadEvent("bad_field", "`expects` must be a list of slots")
        return Query(text, checked_expects(expects))


def unread(value: bytes, error: str) -> Answered:
    """What is no JSON object goes inside one, so that the reader of the answers meets nothing else."""
    try:
        fields = {"unread": value.decode()}
    except UnicodeDecodeError:
        fields = {"unread_base64": b64encode(value).decode()}
    return _with_error(to_json(fields), error)


def _opened(value: bytes) -> tuple[bytes, dict[str, Any]]:
    """The message without any earlier answer, and its fields."""
    if len(value) > MAX_EVENT_BYTES:
        raise BadEvent("too_large", f"the message is over the limit of {MAX_EVENT_BYTES} bytes")
    message = value.removeprefix(BOM_UTF8)
    try:
        fields = from_json(message)
    except ValueError as error:
        raise BadEvent("bad_json", f"not JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise BadEvent("bad_field", 'not a JSON object; send {"text": "..."}')
    if ANSWER_FIELD in fields:
        del fields[ANSWER_FIELD]
        message = to_json(fields)
    return message.strip() if fields else b"{}", fields


def _with_error(message: bytes, error: str) -> Answered:
    return Answered(_with(message, to_json({"error": error})), error)


def _with(message: bytes, answer: bytes) -> bytes:
    return b"".join((message[:-1], _OPENING[1:] if message == b"{}" else _OPENING, answer, b"}"))
