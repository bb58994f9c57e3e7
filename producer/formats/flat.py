"""A record with a text and its labels side by side, as in a sheet, doccano, spaCy or Hugging Face."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from producer.formats import marks, markup, names
from producer.formats.reading import Reading
from producer.formats.source import Fields
from producer.formats.tokens import as_tags, text_of, words_of
from producer.formats.unmarked import Blank, Marks
from slotstream.errors import BadEvent

_NOT_SLOTS = re.compile(r"chunk|\b[ux]?po\b|\bpos\b|pred")


class _Columns(NamedTuple):
    text: str
    tokens: str
    intents: list[str]
    slots: list[str]
    others: list[str]
    """They may still hold tags."""


@lru_cache(maxsize=256)
def _columns(keys: tuple[str, ...]) -> _Columns:
    texts, tokens = names.among(keys, names.TEXTS + names.VAGUE_TEXTS), names.among(keys, names.TOKENS)
    intents, slots = names.among(keys, names.INTENTS), names.among(keys, names.SLOTS)
    named = {*texts, *tokens, *intents, *slots}
    others = [key for key in keys if not (key in named or _NOT_SLOTS.search(names.plain(key)))]
    return _Columns(next(iter(texts), ""), next(iter(tokens), ""), intents, slots, others)


def read(record: Fields, reading: Reading, *, in_sheet: bool = False) -> Fields:
    return _Record(record, reading).fields(in_sheet)


def has_slots(record: Fields) -> bool:
    """Whether one of its fields gives spans or tags, even if there are none."""
    columns = _columns(tuple(record))
    values = [record[key] for key in columns.slots]
    return any(
        each == [] or marks.are_marks(each) or as_tags(each, is_expected=True) for each in values
    ) or any(as_tags(record[key], is_expected=False) for key in columns.others)


class _Record:
    """Each field is taken from `left` as it is understood. The user is told of those that remain."""

    def __init__(self, record: Fields, reading: Reading) -> None:
        self._columns, self._reading = _columns(tuple(record)), reading
        self._left = {key: value for key, value in record.items() if not is_empty(value)}
        self._is_blank = any(
            key not in self._left and key not in self._columns.intents for key in self._columns.slots
        )

    def fields(self, in_sheet: bool) -> Fields:
        text, tokens = self._text_and_tokens()
        spaced = " ".join(tokens or ()) if text is None else text
        fields = self._spans(spaced) or self._tags(text, tokens) or self._markup(spaced, in_sheet)
        fields["intent"] = self._intent(may_be_number="tags" not in fields)
        if not fields.get("spans") and any(_is_filled(self._left.get(key)) for key in self._columns.slots):
            fields["spans"] = None  # It has slots, in a form that is not read.
        fields["partial"] = str(self._left.pop("partial", "")).casefold() in ("true", "1", "yes")
        if expects := self._left.pop("expects", None):
            fields["expects"] = re.split("[,;]", expects) if isinstance(expects, str) else expects
        if self._left:
            self._reading.notes.unread(key for key, value in self._left.items() if value not in ([], {}))
        return fields

    def _text_and_tokens(self) -> tuple[str | None, list[str] | None]:
        text, tokens = self._left.pop(self._columns.text, None), self._left.pop(self._columns.tokens, None)
        if isinstance(text, list) and not tokens:
            text, tokens = None, text
        tokens = tokens.split() if isinstance(tokens, str) else tokens if holds(tokens, str) else None
        if text is None and tokens is None:
            raise BadEvent(
                "empty_text" if self._columns.text else "bad_field", "it has no `text` beside its labels"
            )
        return text, tokens

    def _spans(self, text: str) -> Fields | None:
        left = self._left
        if isinstance(left.get("spans"), dict):
            self._choose_group(left.pop("spans"))
        keys = [key for key in self._columns.slots if left.get(key) == [] or marks.are_marks(left.get(key))]
        if not keys:
            return None
        spans = marks.located(text, [mark for key in keys for mark in left.pop(key)], self._reading)
        if not spans and any(as_tags(left.get(key), is_expected=True) for key in self._columns.slots):
            return None
        if "spans" in keys or "ents" in keys:
            return {"text": text, "spans": spans}
        # An `intent` is Rasa's way. doccano, which exports what nobody has looked at, has other names for it.
        return {"text": text, "spans": Marks(spans) if "intent" in left else spans or Blank()}

    def _choose_group(self, groups: Fields) -> None:
        """spaCy's entities come first, and then the group that its span categoriser uses."""
        filled = sorted((name for name in groups if groups[name]), key=lambda name: name != "sc")
        if groups and not self._left.get("ents"):
            self._left["spans"] = groups[filled.pop(0)] if filled else []
        self._reading.notes.unread(f"spans.{name}" for name in filled)

    def _tags(self, text: str | None, tokens: list[str] | None) -> Fields | None:
        columns = self._columns
        for key in columns.slots + columns.others:
            if tags := as_tags(self._left.get(key), is_expected=key in columns.slots):
                words = tokens or words_of(str(text), len(tags))
                if key in columns.intents and len(tags) == 1 < len(words):  # An intent such as U-turn.
                    continue
                del self._left[key]
                tags = [self._reading.label_named(tag) if isinstance(tag, int) else tag for tag in tags]
                is_their_text = text is not None and "".join(text.split()) == "".join(words)
                return {"text": text if is_their_text else text_of(words), "tokens": words, "tags": tags}
        return None

    def _markup(self, text: str, in_sheet: bool) -> Fields:
        is_marked = in_sheet or names.plain(self._columns.text) in names.MARKED_TEXTS
        fields = markup.from_either(text.strip()) if is_marked else {"text": text}
        return fields | {"spans": Blank()} if self._is_blank and not fields.get("spans") else fields

    def _intent(self, *, may_be_number: bool) -> str | None:
        for key in self._columns.intents:
            match value := self._left.get(key):
                case bool():
                    continue
                case int() if may_be_number:
                    intent = self._reading.label_named(value)
                case str() if value.startswith(("[", "{")):
                    raise BadEvent(
                        "bad_label", f"its `{key}` begins like a list of spans or tags, and is none"
                    )
                case str():
                    intent = value
                case [str(), *_]:
                    intent = one_intent(value)
                case dict() if all(isinstance(score, int | float) for score in value.values()):
                    intent = one_intent(name for name, score in value.items() if score >= 0.5)
                case _:
                    continue
            del self._left[key]
            return intent or None
        return None


def one_intent(intents: Iterable[str]) -> str:
    """Several are joined as ATIS joins them."""
    return "#".join(sorted(set(intents)))


def holds(items: object, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and isinstance(items[0], kind)


def _is_filled(value: object) -> bool:
    return isinstance(value, list | dict) and bool(value)


def is_empty(value: object) -> bool:
    return value is None or value == "" or value != value  # A data frame writes NaN.
