"""Write events in a format that other tools read."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import BinaryIO

from producer.formats import conll, markup, rasa
from slotstream.errors import BadEvent
from slotstream.events import Event, encode
from slotstream.utterance import Utterance

_LINE_BREAK = re.compile("[\n\r\t\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
_EXAMPLES_A_BLOCK = 10_000


def write(events: Iterable[Event], to: str, file: BinaryIO) -> Counter[str]:
    """Returns how many were written, and how many the format cannot hold, by reason."""
    counts = Counter({"written": 0})
    if to == "events":
        for event in events:
            file.write(encode(event) + b"\n")
            counts["written"] += 1
    elif to == "conll":
        for utterance in _writable(events, counts, _fits_conll):
            file.write("\n".join([*conll.to_lines(utterance), "", ""]).encode())
    else:
        file.write(b'version: "3.1"\nnlu:\n')
        for intent, group in groupby(_writable(events, counts, _fits_rasa), key=lambda each: each.intent):
            while examples := [markup.to_rasa(each).strip() for each in islice(group, _EXAMPLES_A_BLOCK)]:
                file.write(rasa.block(intent, examples).encode())
    return counts


def _writable(
    events: Iterable[Event], counts: Counter[str], fits: Callable[[Utterance], bool]
) -> Iterator[Utterance]:
    """Both formats are in lines, so a text's line breaks and tabs become spaces."""
    for event in events:
        utterance = event.utterance._replace(text=_LINE_BREAK.sub(" ", event.utterance.text))
        if event.deleted:
            counts["left out as deletions"] += 1
        elif utterance.spans is None:
            counts["left out as their slots are unknown"] += 1
        elif not fits(utterance):
            counts["left out as they would read back differently"] += 1
        else:
            counts["written"] += 1
            yield utterance


def _fits_conll(utterance: Utterance) -> bool:
    return not any(map(_LINE_BREAK.search, utterance.labels)) and "-DOCSTART-" not in utterance.text


def _fits_rasa(utterance: Utterance) -> bool:
    """Its markup has no way to escape a bracket."""
    with suppress(BadEvent):
        spans = [span._asdict() for span in utterance.spans or ()]
        return markup.from_rasa(markup.to_rasa(utterance)) == {"text": utterance.text, "spans": spans}
    return False
