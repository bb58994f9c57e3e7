"""What the user has said about how to read, and what the readers have to tell the user."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from producer.formats import names
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import ANSWER_FIELD, NOT_A_LABEL

_MOST_NAMED = 20


class _Names(dict[str, None]):
    def add(self, name: str) -> None:
        if len(self) <= _MOST_NAMED:
            self[name] = None

    def __str__(self) -> str:
        shown = [name if len(name) < 100 else f"…{name[-100:]}" for name in self][:_MOST_NAMED]
        return ", ".join(shown) + " and more" * (len(self) > _MOST_NAMED)


class Notes:
    def __init__(self) -> None:
        self.formats, self.left_out, self._unread = _Names(), _Names(), _Names()
        self.unmarked = 0
        """Rows that mark no slot, and may never have been looked at for slots."""

    def unread(self, fields: Iterable[str]) -> None:
        for name in fields:
            if not names.is_bookkeeping(name):
                self._unread.add(f"`{name}`")

    def remarks(self) -> list[str]:
        remarks = {
            f"Not read: {self._unread}.": self._unread,
            f"{NOT_A_LABEL}.": f"`{ANSWER_FIELD}`" in self._unread,
            f"Left out: {self.left_out}.": self.left_out,
            f"{self.unmarked} rows mark no slot, and may never have been annotated for slots. "
            "If they were, and have none, give --finished to `convert`, `train` or `produce`.": self.unmarked,
        }
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Reading:
    splits: Sequence[str] = ("train", "dev")
    format: str | None = None
    tag_names: Sequence[str] = ()
    data: str | None = None
    finished: bool = False
    """A row that marks no slot has none."""
    notes: Notes = field(default_factory=Notes)

    def wants(self, split: str) -> bool:
        return names.split_named(split) in map(names.split_named, self.splits)

    def label_named(self, number: int) -> str:
        if not self.tag_names:
            raise SlotstreamError(
                "its labels are numbers; name them in order from 0, as --tag-names O,B-city,I-city, "
                "or each with its number, as --tag-names 2=city,5=date"
            )
        if number not in self._labels:
            raise BadEvent("bad_tag", f"--tag-names has no name for the number {number}")
        return self._labels[number]

    @cached_property
    def _labels(self) -> dict[int, str]:
        parts = (each.partition("=") for each in self.tag_names)
        return dict(
            (int(first), name) if name and first.strip().isdecimal() else (place, first + sign + name)
            for place, (first, sign, name) in enumerate(parts)
        )
