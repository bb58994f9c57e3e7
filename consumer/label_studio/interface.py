"""What a project's labelling XML calls its text, slots and intent, and which labels it offers."""

from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from producer.formats import names
from producer.formats.source import Fields
from slotstream.errors import SlotstreamError

MAX_XML_CHARACTERS = 1_000_000


class BadInterface(SlotstreamError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the labelling XML {cause}")


class Control(NamedTuple):
    name: str
    labels: frozenset[str] | None
    """None if each task brings its own."""


class Interface(NamedTuple):
    text: str
    field: str
    """Of a task's data, which holds the text."""
    slots: list[Control]
    intent: Control | None
    others: frozenset[str]
    """Controls that ask about something else, such as the mood or another text."""

    def placed(self, result: Fields) -> Fields | None:
        """With this XML's names. None if it has no such label, for which Label Studio refuses a batch."""
        controls = self.slots if result["type"] == "labels" else [self.intent] if self.intent else []
        for control in controls:
            if control.labels is None or control.labels.issuperset(result["value"][result["type"]]):
                return result | {"from_name": control.name, "to_name": self.text}
        return None


@lru_cache(maxsize=16)
def parse(xml: str) -> Interface:
    if len(xml) > MAX_XML_CHARACTERS:
        raise BadInterface(f"is over the limit of {MAX_XML_CHARACTERS} characters")
    if "<!DOCTYPE" in xml:  # Only there can an entity be defined, to grow without bound or to name a file.
        raise BadInterface("has a DOCTYPE; remove it")
    try:
        root = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, ValueError) as error:
        raise BadInterface(f"does not parse: {error}") from None
    named = {each.attrib["name"]: each for each in root.iter() if "name" in each.attrib}
    texts = {name: each.get("value", "") for name, each in named.items() if _is(each, "text")}
    asking = {name: each for name, each in named.items() if _is(each, "labels", "choices", "taxonomy")}
    # The text with slots comes first, since another may only have a question about it.
    targets = (
        each.get("toName", "") for each in sorted(asking.values(), key=lambda each: not _is(each, "labels"))
    )
    if not (text := next((name for name in targets if texts.get(name, "").startswith("$")), None)):
        raise BadInterface('needs <Labels> or <Choices> whose toName is a <Text value="$text">')
    about = {name: each for name, each in asking.items() if each.get("toName") == text}
    slots = [name for name, each in about.items() if _is(each, "labels")]
    whole = [name for name, each in about.items() if name not in slots and each.get("perRegion") != "true"]
    intent = next(iter(whole if len(whole) == 1 else names.among(whole, names.INTENTS)), None)
    return Interface(
        text,
        texts[text].removeprefix("$"),
        [_control(about[name]) for name in slots],
        _control(about[intent]) if intent and _is(about[intent], "choices") else None,
        frozenset(asking.keys() - about.keys() | set(whole) - {intent}),
    )


def _is(element: Element, *tags: str) -> bool:
    return element.tag.lower() in tags


def _control(element: Element) -> Control:
    """A result names a label by its alias, where it has one."""
    items = (each for each in element.iter() if _is(each, "label", "choice"))
    labels = frozenset(each.get("alias") or each.get("value", "") for each in items)
    return Control(element.attrib["name"], None if element.get("value", "").startswith("$") else labels)
