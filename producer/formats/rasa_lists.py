"""Rasa's lookups, synonyms and regexes, as the entries of slots' lists."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from producer.formats.reading import Reading
from producer.formats.source import Content, Fields, Unread
from slotstream.errors import BadEvent
from slotstream.events import Skipped


class Item(NamedTuple):
    """One line under a `lookup`, a `synonym` or a `regex`."""

    kind: str
    name: str
    text: str


class RasaLists:
    """A synonym names no entity. It goes to each one whose examples or lookup have any of its spellings.

    A regex or a lookup that is named for no entity only hints at an intent there, and must find no span here.
    So every file of a project is given to it first. An entry then belongs to the first file that mentions it.
    """

    def __init__(self, reading: Reading) -> None:
        self._notes = reading.notes
        self._items = defaultdict[str, list[Item]](list)
        self._entities = defaultdict[str, set[str]](set)
        self._has_examples = False
        self._synonyms = defaultdict[str, dict[str, None]](dict)
        self._marked: set[str] = set()
        self._values: dict[str, str] = {}
        self._given: set[tuple[str, str, str]] = set()

    def add(self, file: str, item: Item) -> None:
        self._items[file].append(item)
        if item.kind == "lookup":
            self._entities[_plain(item.text)].add(item.name)
        elif item.kind == "synonym":
            self._synonyms[item.name][item.text] = None
            self._values[_plain(item.text)] = item.name

    def observe(self, example: Fields) -> None:
        self._has_examples = True
        for span in example.get("spans") or ():
            self._notes.unread(span.keys() & {"group"})
            entity = span["label"].removesuffix(f".{span['role']}") if "role" in span else span["label"]
            self._marked |= {entity, span["label"]}
            for spelling in example["text"][span["start"] : span["end"]], span.get("canonical") or "":
                self._entities[_plain(str(spelling))].add(entity)

    def entries(self, file: str) -> Iterator[Content]:
        """In an order that does not depend on how the file is laid out."""
        found, values = set[tuple[str, str, str]](), dict[str, None]()
        for kind, name, text in self._items[file]:
            if kind != "synonym" and not self._is_slot(name):
                yield Skipped("in a regex or lookup whose name is no example's entity")
            elif kind == "regex":
                found.add((name, "pattern", text))
            elif kind == "synonym":
                values[name] = None
            elif text in self._synonyms or _plain(text) not in self._values:  # Else it is a synonym there.
                found.add((name, "value", text))
        for value in values:
            spellings = [value, *self._synonyms[value]]
            slots = {slot for each in spellings for slot in self._entities.get(_plain(each), ())}
            found.update((slot, "value", value) for slot in slots if self._is_slot(slot))
            if not slots:
                cause = "no example or lookup shows which slot a synonym is for; add its value to a lookup"
                yield Unread(BadEvent("bad_field", cause), {"synonym": value, "examples": spellings[1:]})
        for slot, kind, text in sorted(found - self._given):
            synonyms = self._synonyms.get(text) if kind == "value" else None
            yield {"slot": slot, kind: text, "synonyms": synonyms and list(synonyms)}
        self._given |= found

    def _is_slot(self, name: str) -> bool:
        """Lists that come with no examples at all were sent for their own sake."""
        return name in self._marked or not self._has_examples


def _plain(spelling: str) -> str:
    return " ".join(spelling.casefold().split())
