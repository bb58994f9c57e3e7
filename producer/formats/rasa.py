"""Rasa's YAML training data."""

from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from producer.formats import markup
from producer.formats.source import Found, Source, Unread, attempt
from slotstream.errors import BadEvent
from slotstream.events import Skipped

NO_INTENT = "no_intent"
"""Rasa has no example without an intent, so this one stands for none."""


def read(source: Source) -> Iterator[Found]:
    """Nodes, not values: they know their lines, and leave an intent named `no` a string."""
    try:
        documents = list(yaml.compose_all(source.whole(), yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 1
        raise source.error(line, f"not YAML in UTF-8: {getattr(error, 'problem', None) or error}") from None
    for document in documents:
        section = _entries(document).get("nlu", document)
        for item in dict.fromkeys(section.value if isinstance(section, SequenceNode) else ()):
            entries = _entries(item)
            if not isinstance(intent := entries.get("intent"), ScalarNode):
                yield item.start_mark.line + 1, Skipped("not an intent's examples")
            elif "examples" not in entries:
                yield (
                    item.start_mark.line + 1,
                    Unread(BadEvent("bad_field", "it has no `examples`"), intent.value),
                )
            else:
                for line, text in _examples(entries["examples"]):
                    found = attempt(markup.from_rasa, text.strip()) if isinstance(text, str) else text
                    if isinstance(found, dict) and intent.value != NO_INTENT:
                        found["intent"] = intent.value
                    yield line, found


def block(intent: str | None, examples: list[str]) -> str:
    def node(text: str, style: str | None = None) -> ScalarNode:
        return ScalarNode("tag:yaml.org,2002:str", text, style=style)

    lines = node("".join(f"- {example}\n" for example in examples), "|")
    item = MappingNode(
        "tag:yaml.org,2002:map", [(node("intent"), node(intent or NO_INTENT)), (node("examples"), lines)]
    )
    return str(yaml.serialize(SequenceNode("tag:yaml.org,2002:seq", [item]), allow_unicode=True))


def _entries(node: Node) -> dict[str, Node]:
    return (
        {str(key.value).casefold(): value for key, value in node.value}
        if isinstance(node, MappingNode)
        else {}
    )


def _examples(node: Node) -> Iterator[tuple[int, str | Unread]]:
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
