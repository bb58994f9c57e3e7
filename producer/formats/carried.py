"""What a task that we wrote carries through a labelling tool, and back into its event."""

import json
from collections.abc import Iterable

from producer.formats.source import Content, Fields
from slotstream.errors import BadEvent
from slotstream.utterance import digest

KEY, REASON = "slotstream", "reason"
_OF_THE_EVENT = ("id", "expects", "holdout", "chosen")


def taken_from(record: Fields) -> tuple[Fields, Fields]:
    """The record without what it carries, and that."""
    if record.get(KEY) in (None, ""):
        return record, {}
    if not isinstance(record[KEY], dict):
        raise BadEvent("bad_field", f"its `{KEY}` is no longer the object that the task was given")
    return {key: value for key, value in record.items() if key not in (KEY, REASON)}, record[KEY]


def restore(content: Content, carried: Fields) -> Content:
    if isinstance(content, dict):
        content.update((name, carried[name]) for name in _OF_THE_EVENT if name in carried)
    return content


def fingerprint(labels: Iterable[object]) -> str:
    """Shows whether a guess is still as it was, in a tool that does not say who has looked at it."""
    return digest(json.dumps(sorted(map(json.dumps, labels))))[:4].hex()
