"""Rasa's YAML training data: one file, or all those of a project."""

import re
from collections.abc import Iterable, Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from producer.formats import markup
from producer.formats.rasa_lists import Item, RasaLists
from producer.formats.reading import Reading
from producer.formats.source import Found, Source, Unread, attempt, counted_on
from producer.formats.unmarked import has_marks, settle
from slotstream.errors import BadEvent
from slotstream.events import Skipped

NO_INTENT = "no_intent"
"""Rasa has no example without an intent, so this one stands for none."""
ANNOTATED = "slots_annotated"
"""In an intent's `metadata`, it says that the examples without marks have no slots."""
HAS_NLU = re.compile(r"""["']?nlu["']? *:""", re.IGNORECASE)
_KINDS = ("intent", "synonym", "regex", "lookup")


def read(source: Source) -> Iterator[Found]:
    return iter(read_together([source], source.reading)[source.name])


def read_together(sources: Iterable[Source], reading: Reading) -> dict[str, list[Found]]:
    """By file. One file's marks show that another's examples were annotated, and whose its synonyms are."""
    lists = RasaLists(reading)
    files = {source.name: list(_examples(source, lists)) for source in sources}
    is_annotated = any(map(has_marks, files.values()))
    for name, found in files.items():
        rows = [(line, settle(content, reading, is_annotated=is_annotated)) for line, content in found]
        files[name] = list(counted_on([*rows, *((0, entry) for entry in lists.entries(name))]))
    return files


def _examples(source: Source, lists: RasaLists) -> Iterator[Found]:
    for item in _items(source):
        entries, top = _entries(item), item.start_mark.line + 1
        kind = next((kind for kind in _KINDS if isinstance(entries.get(kind), ScalarNode)), None)
        if kind is None:
            yield top, Skipped("not an intent, a synonym, a regex or a lookup")
            continue
        name = entries[kind].value
        if "examples" not in entries:
            yield top, Unread(BadEvent("bad_field", "it has no `examples`"), name)
            continue
        is_annotated = ANNOTATED in _entries(entries.get("metadata"))
        for line, text in _lines(entries["examples"]):
            if isinstance(text, str) and kind != "intent":
                lists.add(source.name, Item(kind, name, text.strip()))
                continue
            found = attempt(markup.from_rasa, text.strip()) if isinstance(text, str) else text
            if isinstance(found, dict):
                lists.observe(found)
                found["intent"] = None if name == NO_INTENT else name
                found["spans"] = found["spans"] or ([] if is_annotated else found["spans"])
            yield line, found


def _items(source: Source) -> Iterator[Node]:
    """Nodes, not values: they know their lines, and leave an intent named `no` a string."""
    try:
        documents = list(yaml.compose_all(source.whole(), yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 1
        raise source.error(line, f"not YAML in UTF-8: {getattr(error, 'problem', None) or error}") from None
    for document in documents:
        sections = _entries(document)
        source.reading.notes.unread(key for key in sections if key not in ("nlu", "version"))
        section = sections.get("nlu", document)
        yield from dict.fromkeys(section.value if isinstance(section, SequenceNode) else ())


def _entries(node: Node | None) -> dict[str, Node]:
    return (
        {str(key.value).casefold(): value for key, value in node.value}
        if isinstance(node, MappingNode)
        else {}
    )


def _lines(node: Node) -> Iterator[tuple[int, str | Unread]]:
    misshapen = BadEvent("bad_field", "write `examples: |`, then each example on one line after `- `")
    if isinstance(node, ScalarNode) and node.style:
        for number, line in enumerate(node.value.split("\n"), node.start_mark.line + 2):
            if line.strip() and not line.lstrip().startswith("#"):
                yield number, line.lstrip()[1:] if line.lstrip().startswith("-") else Unread(misshapen, line)
    else:
        for item in node.value if isinstance(node, SequenceNode) else [None]:
            text = item and _entries(item).get("text", item)
            yield (
                (item or node).start_mark.line + 1,
                text.value if isinstance(text, ScalarNode) else Unread(misshapen, None),
            )
