"""Write events in a format that other tools read."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice, pairwise
from typing import BinaryIO

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from producer.formats import markup, rasa
from producer.formats.records import as_json
from slotstream.entries import Entry
from slotstream.errors import BadEvent
from slotstream.events import Event, decode, encode
from slotstream.utterance import Utterance

_LINE_BREAK = re.compile("[\n\r\t\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_EXAMPLES_A_BLOCK = 10_000
_WRITTEN, _UNKNOWN = "written", "left out as their slots are unknown"
_UNFIT = "left out as they would read back differently"


def write(events: Iterable[Event], to: str, file: BinaryIO) -> Counter[str]:
    """Returns how many were written, and how many the format cannot hold, by reason."""
    counts = Counter({_WRITTEN: 0})
    if to == "events":
        for event in events:
            file.write(encode(event) + b"\n")
            counts[_WRITTEN] += 1
    else:
        for piece in (_conll if to == "conll" else _rasa)(_in_lines(events, counts), counts):
            file.write(piece.encode())
    return counts


def _in_lines(events: Iterable[Event], counts: Counter[str]) -> Iterator[Utterance | Entry]:
    """Both formats are in lines, so a text's line breaks and tabs become spaces."""
    for event in events:
        if event.deleted:
            counts["left out as deletions"] += 1
        elif event.utterance.partial:
            counts["left out as only some of their slots are known"] += 1
        else:
            yield event.entry or event.utterance._replace(text=_LINE_BREAK.sub(" ", event.utterance.text))


def _conll(items: Iterable[Utterance | Entry], counts: Counter[str]) -> Iterator[str]:
    for each in items:
        if isinstance(each, Entry):
            counts["left out as list values or patterns"] += 1
        elif each.spans is None:
            counts[_UNKNOWN] += 1
        elif any(map(_LINE_BREAK.search, each.labels)) or "-DOCSTART-" in each.text:
            counts[_UNFIT] += 1
        else:
            counts["written without their canonical values" if each.canonicals else _WRITTEN] += 1
            yield "\n".join([*_conll_lines(each), "", ""])


def _conll_lines(utterance: Utterance) -> Iterator[str]:
    """Tokens end at white space and at the edges of spans. A comment keeps the spacing."""
    text, spans = utterance.text, utterance.spans or ()
    yield f"# text = {text}"
    if utterance.intent is not None:
        yield f"# intent = {utterance.intent}"
    edges = [0, *(edge for span in spans for edge in span[:2]), len(text)]
    for number, (start, end) in enumerate(pairwise(edges)):
        for place, token in enumerate(text[start:end].split()):
            yield f"{token}\t{'BI'[place > 0]}-{spans[number // 2].label}" if number % 2 else f"{token}\tO"


def _rasa(items: Iterable[Utterance | Entry], counts: Counter[str]) -> Iterator[str]:
    """Rasa cannot say that slots are unknown, so such examples are written only where none has a span."""
    entries: dict[str, Entry] = {}
    unknown: list[Utterance] = []
    has_spans = False

    def known() -> Iterator[Utterance]:
        for each in items:
            if not _fits_rasa(each):
                counts[_UNFIT] += 1
            elif isinstance(each, Entry):
                counts[_WRITTEN] += 1
                entries[each.key] = entries.get(each.key, each) if each.synonyms is None else each
            elif each.spans is None:
                unknown.append(each)
            else:
                counts[_WRITTEN] += 1
                yield each

    yield 'version: "3.1"\nnlu:\n'
    for examples in _by_intent(known()):
        has_spans = has_spans or any(each.spans for each in examples)
        yield _intent_block(examples, says_annotated=not has_spans)
    counts[_UNKNOWN if has_spans else _WRITTEN] += len(unknown)
    for examples in _by_intent(() if has_spans else unknown):
        yield _intent_block(examples, says_annotated=False)
    yield from _list_blocks(entries.values())


def _by_intent(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    for _, group in groupby(utterances, key=lambda each: each.intent):
        while examples := list(islice(group, _EXAMPLES_A_BLOCK)):
            yield examples


def _intent_block(examples: list[Utterance], *, says_annotated: bool) -> str:
    lines = [markup.to_rasa(each).strip() for each in examples]
    return _block("intent", examples[0].intent or rasa.NO_INTENT, lines, says_annotated=says_annotated)


def _list_blocks(entries: Iterable[Entry]) -> Iterator[str]:
    """Every value is in a lookup, since a synonym does not say which slot it is for."""
    blocks = defaultdict[tuple[str, str], dict[str, None]](dict)
    for entry in entries:
        blocks["regex" if entry.is_pattern else "lookup", entry.slot][entry.text] = None
        for synonym in entry.synonyms or ():
            blocks["synonym", entry.text][synonym] = None
    return (_block(kind, name, lines) for (kind, name), lines in sorted(blocks.items()))


def _block(kind: str, name: str, lines: Iterable[str], *, says_annotated: bool = False) -> str:
    def scalar(text: str, style: str | None = None, kind: str = "str") -> Node:
        return ScalarNode(f"tag:yaml.org,2002:{kind}", text, style=style)

    def mapping(fields: dict[str, Node]) -> Node:
        return MappingNode("tag:yaml.org,2002:map", [(scalar(key), value) for key, value in fields.items()])

    metadata = {"metadata": mapping({rasa.ANNOTATED: scalar("true", kind="bool")})} if says_annotated else {}
    item = mapping(
        {kind: scalar(name), **metadata, "examples": scalar("".join(f"- {line}\n" for line in lines), "|")}
    )
    return str(yaml.serialize(SequenceNode("tag:yaml.org,2002:seq", [item]), allow_unicode=True))


def _fits_rasa(item: Utterance | Entry) -> bool:
    """Its markup has no way to escape a bracket."""
    if isinstance(item, Entry):
        return not any(
            _LINE_BREAK.search(each) or each != each.strip() for each in (item.text, *(item.synonyms or ()))
        )
    with suppress(BadEvent):
        back = decode(as_json(markup.from_rasa(markup.to_rasa(item)))).utterance
        return (back.text, back.spans) == (item.text, item.spans or ())
    return False
