"""Users' patterns, through RE2, which takes time in proportion to the text whatever the pattern."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from slotstream.errors import BadEvent

_MOST_STEPS, _MOST_BYTES = 30_000, 2**21
# A search may read to the end of the text before it settles on a short match. Windows bound that.
_LONGEST_MATCH, _MOST_MATCHES = 200, 100


@lru_cache(maxsize=512)
def compiled_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.never_capture, options.longest_match = False, True, True
    options.max_mem = _MOST_BYTES
    try:
        found = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:100]
        raise BadEvent(
            "bad_field", f"`pattern`: {cause}; the syntax is RE2's, with no lookaround or backreference"
        ) from None
    if found.programsize > _MOST_STEPS:
        raise BadEvent("too_large", f"`pattern` compiles to over {_MOST_STEPS} steps; give fewer repeats")
    return found


def places_of(pattern: Any, text: str) -> Iterator[tuple[int, int]]:
    """Of the matches that cut no word or number, without any white space at their ends."""
    at, tries = 0, 0
    while at < len(text) and tries < _MOST_MATCHES:
        limit = at + 2 * _LONGEST_MATCH
        found = pattern.search(text, at, limit)
        if limit < len(text) and (not found or found.start() > at + _LONGEST_MATCH):
            at += _LONGEST_MATCH
            continue
        if not found:
            return
        at, tries, value = max(found.end(), found.start() + 1), tries + 1, found[0].strip()
        start = text.index(value, found.start())
        end = start + len(value)
        if 0 < len(value) <= _LONGEST_MATCH and not (_cuts(text, start) or _cuts(text, end)):
            yield start, end


def _cuts(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) == 2 and (pair.isdecimal() or all(each.islower() or each.isupper() for each in pair))
