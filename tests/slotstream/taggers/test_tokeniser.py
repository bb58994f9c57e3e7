from itertools import pairwise

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from slotstream.taggers.labels import UNKNOWN, Labels
from slotstream.taggers.tokeniser import tokenise
from slotstream.utterance import UNSPACED_SCRIPTS, Utterance
from tests.support.helpers import marked
from tests.support.samples import HARD_TEXTS

LETTER = rf"[\p{{L}}--[{UNSPACED_SCRIPTS}]]"
# Stored weights mean what they do only under this rule.
RULE = regex.compile(rf"{LETTER}[{LETTER}\p{{M}}]*|\d+\p{{M}}*|[^\s\x1c-\x1f]\p{{M}}*", regex.VERSION1)


def tags_of(*examples):
    labels, (offsets, bounds, *_) = Labels(), tokenise([example.text for example in examples])
    labels.extend(examples)
    return offsets, labels.tags(examples, offsets, bounds).tolist()


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from(" \x1c\x85\u0301a1上"))))
def test_tokens_follow_the_rule_and_cover_every_visible_character_once(texts):
    offsets, bounds, *_ = tokenise(texts)
    for text, (first, stop) in zip(texts, pairwise(bounds), strict=True):
        tokens = [tuple(token) for token in offsets[first:stop].tolist()]
        assert tokens == [match.span() for match in RULE.finditer(text)]
        assert "".join(text[start:end] for start, end in tokens) == "".join(text.split())


@pytest.mark.parametrize("markup", HARD_TEXTS)
def test_hard_spans_fall_on_token_edges(markup):
    offsets, tags = tags_of(example := marked(markup))
    assert offsets[[tag % 2 == 1 for tag in tags], 0].tolist() == [span.start for span in example.spans]
    assert {span.end for span in example.spans} <= set(offsets[:, 1])


def test_a_span_inside_a_word_takes_the_word_once():
    examples = (
        marked("on [Mon](day)[eve at 9](time) ok"),
        Utterance("hi you", None, "greet"),
        marked("[a](day)"),
    )
    assert tags_of(*examples)[1] == [0, 1, 3, 4, 0, UNKNOWN, UNKNOWN, 1]
