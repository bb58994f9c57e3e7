"""The event: one JSON object, as a Kafka value or a line of a file."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from slotstream.entries import Entry
from slotstream.errors import BadEvent
from slotstream.event_fields import (
    ENTRY,
    EVENT,
    IDENTITY,
    MAX_NAME_LENGTH,
    UNION_ARMS,
    EntryFields,
    EventFields,
    SpanFields,
)
from slotstream.tags import spans_from_tags
from slotstream.utterance import Query, Span, Utterance, digest

MAX_EVENT_BYTES = 1_000_000
MAX_TEXT_LENGTH = 20_000
MAX_SLOTS_OF_AN_EVENT = 100
ANSWER_FIELD = "predicted"
NOT_A_LABEL = f"`{ANSWER_FIELD}` is a model's answer, and is never learned"

_LATEST_TIME = 1e11  # The year 5138. Above it, a number is taken as milliseconds.
_REGISTRY_FRAME_BYTES = 5  # A schema registry prefixes a zero byte and a 4-byte schema id.


class Event(NamedTuple):
    utterance: Utterance
    id: str | None = None
    deleted: bool = False
    holdout: bool = True
    restore: bool = False
    numbered: bool = False
    """The id is the number of a row, which another file may give to another text."""
    labeller: str | None = None
    updated_at: float | None = None
    """In Unix seconds."""
    pin: bool = False
    entry: Entry | None = None
    """If it has one, it is about that and no example, and its utterance is empty."""
    chosen: bool = False
    """Its text was picked for being hard, so it is no sample of the traffic. That rules out `holdout`."""

    @property
    def key(self) -> str:
        """What identifies the example: its id, or else its text and what was expected."""
        if self.entry:
            return self.entry.key
        return (
            key_of_text(self.utterance.text, self.utterance.expects) if self.id is None else f"id:{self.id}"
        )


def key_of_text(text: str, expects: tuple[str, ...] = ()) -> str:
    key = f"text:{digest(text).hex()}"
    return f"{key}:{digest(json.dumps(expects)).hex()}" if expects else key


def id_by_content(utterance: Utterance) -> str:
    """For a dataset's second reading of a text, as when "6" is a time and also a party size."""
    return digest(json.dumps([*utterance[: 4 if utterance.partial else 3], *utterance.expects])).hex()


class Skipped(NamedTuple):
    """A row of a dataset that is not meant to be learned."""

    reason: str


class Row(NamedTuple):
    """What was found at one place in a source: a line of a file, or an offset of a partition."""

    source: str
    offset: int
    content: Event | BadEvent | Skipped | None
    """None for a Kafka tombstone."""
    payload: bytes = b""
    """The bytes as sent, which are kept if the event is rejected."""
    message_key: bytes | None = None
    """A hash of its Kafka key."""
    sent_at: float | None = None
    """The time of its file, or of its Kafka message."""

    def at(self, sent_at: float | None) -> "Row":
        return Row(*self[:5], sent_at)

    @property
    def time(self) -> float | None:
        given = self.content.updated_at if isinstance(self.content, Event) else None
        return self.sent_at if given is None else given

    @property
    def where(self) -> str:
        return f"{self.source}:{self.offset}"


class Identity(NamedTuple):
    """What a rejected payload says of the example that it is about."""

    key: str | None = None
    text_hash: str | None = None
    labeller: str | None = None


def decode(payload: bytes) -> Event:
    """Parse and check one event, or raise BadEvent. No reason quotes the utterance."""
    fields: EventFields = _parse(payload, EVENT)
    if fields.get("slot") is not None and not _text_of(fields):
        about: EntryFields = _parse(payload, ENTRY)
        if fields.get("id") is None or about.get("value") is not None or about.get("pattern") is not None:
            return _event(Utterance(""), fields | {"id": None, "pin": None}, _entry(about))
    expects = checked_expects(names) if (names := fields.get("expects")) else ()
    if fields.get("deleted"):
        return _event(Utterance(_text_of(fields), expects=expects), fields)
    text, spans, intent = fields.get("text"), fields.get("spans"), fields.get("intent")
    tokens, tags = fields.get("tokens"), fields.get("tags")
    if tags is not None and spans is None:
        if tokens is None:
            raise BadEvent("bad_field", "`tags` needs `tokens` beside it")
        utterance = from_tags(tokens, tags, intent, text)
    elif text is None and (tokens is None or spans):
        raise BadEvent("bad_field", "no `text`; send `text` with `spans`, or `tokens` with `tags`")
    else:
        if spans is None and not intent and f'"{ANSWER_FIELD}"'.encode() in payload:
            raise BadEvent("no_labels", f"no `spans`, `tags` or `intent` of its own; {NOT_A_LABEL}")
        places = None if spans is None else [(int(s["start"]), int(s["end"]), s["label"]) for s in spans]
        utterance = checked(" ".join(tokens or ()) if text is None else text, places, intent)
        if spans and any("canonical" in span for span in spans):
            utterance = utterance._replace(canonicals=_canonicals(utterance.text, spans))
    if fields.get("partial"):
        utterance = utterance._replace(partial=True).with_spans(utterance.spans)
        if not utterance.labels:
            raise BadEvent("no_labels", "it is `partial`, and has no span and no `intent`")
    return _event(utterance._replace(expects=expects) if expects else utterance, fields)


def decode_row(source: str, offset: int, payload: bytes, message_key: bytes | None = None) -> Row:
    try:
        return Row(source, offset, decode(payload), payload, message_key)
    except BadEvent as error:
        # Its traceback would keep the whole payload alive.
        return Row(
            source, offset, BadEvent(error.code, str(error)), payload[: MAX_EVENT_BYTES + 1], message_key
        )


def identity_in(payload: bytes) -> Identity:
    try:
        fields = IDENTITY.validate_json(_document(payload, errors="replace"))
    except ValidationError:
        return Identity()
    text_hash = key_of_text(text) if (text := _text_of(fields)) else None
    return Identity(
        text_hash if fields.get("id") is None else f"id:{fields['id']}", text_hash, _labeller(fields)
    )


def read_line(file: BinaryIO) -> bytes:
    """The next line, with its newline if it has one. One past the size limit is cut, and stays past it."""
    line = rest = file.readline(MAX_EVENT_BYTES + 2)
    while len(rest) > MAX_EVENT_BYTES + 1 and not rest.endswith(b"\n"):
        rest = file.readline(MAX_EVENT_BYTES + 2)
    return line + b"\n" if rest is not line and rest.endswith(b"\n") else line


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM_UTF8).strip()


def encode(event: Event) -> bytes:
    utterance = event.utterance
    fields: dict[str, Any] = {
        **(event.entry.to_dict() if event.entry else {}),
        "id": event.id,
        "text": utterance.text or None,
        "spans": utterance.spans_as_dicts(),
        "partial": utterance.partial or None,
        "intent": utterance.intent,
        "expects": utterance.expects or None,
        "deleted": event.deleted or None,
        "holdout": None if event.holdout else False,
        "chosen": event.chosen or None,
        "restore": event.restore or None,
        "numbered": event.numbered or None,
        "labeller": event.labeller,
        "updated_at": event.updated_at,
        "pin": event.pin or None,
    }
    return to_json({name: value for name, value in fields.items() if value is not None})


def from_tags(
    tokens: Sequence[str], tags: Sequence[str], intent: str | None = None, text: str | None = None
) -> Utterance:
    """Build an utterance from one tag per token. Without `text`, single spaces join the tokens."""
    if len(tokens) != len(tags):
        raise BadEvent("tag_count", f"{len(tokens)} tokens but {len(tags)} tags; send one tag per token")
    if text is None:
        text = " ".join(tokens)
        starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))[:-1]
    else:
        starts = _find_tokens(tokens, text)
    offsets = [(start, start + len(token)) for start, token in zip(starts, tokens, strict=True)]
    return checked(text, spans_from_tags(offsets, tags), intent)


def checked(text: str, spans: Iterable[tuple[int, int, str]] | None, intent: str | None) -> Utterance:
    """Return the utterance with its spans sorted and free of edge spaces, or raise BadEvent."""
    check_text(text)
    if not text.strip():
        raise BadEvent("empty_text", "the text is empty")
    intent = checked_name(intent, "intent") if intent and intent.strip() else None
    if spans is None:
        if intent is None:
            raise BadEvent("no_labels", 'no `spans`, `tags` or `intent`; "spans": [] teaches "no slots"')
        return Utterance(text, None, intent)
    ordered = [_trimmed(text, *span) for span in spans]
    if len(ordered) > 1:
        if len(ordered) > MAX_SLOTS_OF_AN_EVENT < (count := len({span.label for span in ordered})):
            raise BadEvent(
                "too_many_labels",
                f"it has {count} distinct slots; the limit for one event is {MAX_SLOTS_OF_AN_EVENT}",
            )
        ordered.sort()
        for left, right in pairwise(ordered):
            if right.start < left.end:
                raise BadEvent(
                    "span_overlap", f"spans {left.start}..{left.end} and {right.start}..{right.end} overlap"
                )
    return Utterance(text, tuple(ordered), intent)


def check_text(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadEvent("bad_utf8", f"the text is not valid Unicode at character {error.start}") from None
    if len(text) > MAX_TEXT_LENGTH:
        raise BadEvent("too_large", f"the text has {len(text)} characters; the limit is {MAX_TEXT_LENGTH}")


def checked_queries(texts: Iterable[str | Query], expects: Iterable[str] = ()) -> list[str | Query]:
    """Those that expect nothing of their own are given `expects`."""
    if isinstance(texts, str | Query):
        raise TypeError("tag() takes a list of texts; put a single text in a list")
    usual, queries = checked_expects(expects) if expects else (), list[str | Query]()
    for each in texts:
        text, slots = (
            (each, usual) if isinstance(each, str) else (each.text, checked_expects(each.expects) or usual)
        )
        check_text(text)
        queries.append(Query(text, slots) if slots else text)
    return queries


def checked_expects(slots: Iterable[str]) -> tuple[str, ...]:
    """Sorted and distinct. A blank name is none, as a form's empty field is."""
    if isinstance(slots, str):
        raise TypeError("`expects` is a list of slots; put a single slot in a list")
    if len(names := {checked_name(each, "slot") for each in slots if each.strip()}) > MAX_SLOTS_OF_AN_EVENT:
        raise BadEvent(
            "too_many_labels", f"it expects {len(names)} slots; the limit is {MAX_SLOTS_OF_AN_EVENT}"
        )
    for name in names:
        check_text(name)
    return tuple(sorted(names))


def _parse(payload: bytes, validator: Any) -> Any:
    if len(payload) > MAX_EVENT_BYTES:
        raise BadEvent("too_large", f"the event is over the limit of {MAX_EVENT_BYTES} bytes")
    try:
        return validator.validate_json(_document(payload), strict=True)
    except UnicodeDecodeError as error:
        code, reason = "bad_utf8", f"not UTF-8 at byte {error.start}"
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        if first["type"] != "json_invalid":
            path = [step for step in first["loc"] if step not in UNION_ARMS]
            field = f"`{'.'.join(map(str, path))}`" if path else "the event"
            raise BadEvent("bad_field", f"{field}: {first['msg']}") from None
        code, reason = "bad_json", first["msg"]
    if payload.startswith(b"\0"):
        reason = "a zero byte, but no schema-registry JSON; Avro, Protobuf and UTF-16 are not read"
    raise BadEvent(code, reason)


def _document(payload: bytes, errors: str = "strict") -> str:
    unframed = payload[_REGISTRY_FRAME_BYTES:] if payload.startswith(b"\0") else payload
    return unframed.removeprefix(BOM_UTF8).decode(errors=errors)


def _event(utterance: Utterance, fields: EventFields, entry: Entry | None = None) -> Event:
    if (identifier := fields.get("id")) is None and not (utterance.text or entry):
        raise BadEvent("bad_field", "a deletion needs the `id` or the `text` of its example")
    return Event(
        utterance,
        None if identifier is None else str(identifier),
        fields.get("deleted") or False,
        fields.get("holdout") is not False and not fields.get("chosen"),
        fields.get("restore") or False,
        fields.get("numbered") or False,
        _labeller(fields),
        None if (updated_at := fields.get("updated_at")) in (None, "") else _seconds(updated_at),
        fields.get("pin") or False,
        entry,
        fields.get("chosen") or False,
    )


def _entry(fields: EntryFields) -> Entry:
    slot, synonyms = checked_name(fields["slot"], "slot"), fields.get("synonyms")
    value, pattern = _plain(fields.get("value")), fields.get("pattern")
    if bool(value) == bool(pattern) or (pattern and synonyms):
        raise BadEvent("bad_field", "`slot` needs either a `value`, perhaps with `synonyms`, or a `pattern`")
    if pattern:
        return Entry.of_pattern(slot, pattern)
    if synonyms is None:
        return Entry(slot, value)
    return Entry(slot, value, synonyms=tuple(dict.fromkeys(filter(None, map(_plain, synonyms)))))


def _canonicals(text: str, spans: list[SpanFields]) -> tuple[tuple[int, str], ...]:
    starts = (_trimmed(text, int(s["start"]), int(s["end"]), s["label"]).start for s in spans)
    pairs = zip(starts, (_plain(span.get("canonical")) for span in spans), strict=True)
    return tuple(sorted(pair for pair in pairs if pair[1]))


def _plain(value: object) -> str:
    return "" if value is None else str(value).strip()


def _text_of(fields: EventFields) -> str:
    return " ".join(fields.get("tokens") or ()) if (text := fields.get("text")) is None else text


def _labeller(fields: EventFields) -> str | None:
    return None if (name := fields.get("labeller")) is None else str(name).strip() or None


def _seconds(moment: Any) -> float:
    """A time without a zone is UTC, since the sender's zone is not known."""
    with suppress(ValueError):
        if isinstance(moment, str) and not moment.replace(".", "", 1).isdecimal():
            parsed = datetime.fromisoformat(moment.strip())
            moment = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        for seconds in (float(moment), float(moment) / 1000):
            if 0 <= seconds < _LATEST_TIME:
                return seconds
    raise BadEvent("bad_field", "`updated_at`: give ISO 8601, such as 2027-01-31T14:05Z, or Unix seconds")


def _find_tokens(tokens: Sequence[str], text: str) -> list[int]:
    starts, cursor = [], 0
    for number, token in enumerate(tokens, 1):
        start = text.find(token, cursor)
        if start < 0:
            raise BadEvent("bad_field", f"token {number} is not in `text`, in that order")
        starts.append(start)
        cursor = start + len(token)
    return starts


def _trimmed(text: str, start: int, end: int, label: str) -> Span:
    if not 0 <= start < end <= len(text):
        raise BadEvent(
            "span_range",
            f"span {start}..{end} is empty or outside the text's {len(text)} characters; "
            "offsets count code points, end exclusive",
        )
    value = text[start:end]
    if value.isspace():
        raise BadEvent("span_range", f"span {start}..{end} holds only white space")
    return Span(end - len(value.lstrip()), start + len(value.rstrip()), checked_name(label, "slot"))


def checked_name(name: str, kind: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise BadEvent("bad_label", f"{kind} names need 1 to {MAX_NAME_LENGTH} characters")
    return name
