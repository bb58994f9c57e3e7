"""What an event can say of a slot without an example: a value in its list, or a pattern."""

import json
from typing import Any, NamedTuple

from slotstream.utterance import digest

MAX_PATTERNS, MAX_LISTS = 200, 2000


class Entry(NamedTuple):
    slot: str
    text: str
    """The value, or the pattern."""
    is_pattern: bool = False
    synonyms: tuple[str, ...] | None = None
    """None leaves those that the value has as they are."""

    @classmethod
    def of_pattern(cls, slot: str, pattern: str) -> "Entry":
        """Raises BadEvent if RE2 cannot compile it."""
        from slotstream.lists.patterns import compiled_pattern

        compiled_pattern(pattern)
        return cls(slot, pattern, is_pattern=True)

    @property
    def key(self) -> str:
        return f"entry:{digest(json.dumps(self[:3])).hex()}"

    def to_dict(self) -> dict[str, Any]:
        kind = "pattern" if self.is_pattern else "value"
        return {"slot": self.slot, kind: self.text, "synonyms": self.synonyms}
