import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotstream.pins import Pins, entry_for, pin_key
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance
from tests.support.helpers import marked
from tests.support.samples import HARD_TEXTS


def answer(taught, text, *, pinned=True):
    pins = Pins({pin_key(taught[0].text): entry_for((each, pinned) for each in taught)})
    Pins.from_arrays(pins.arrays).overrule([found := Prediction(text, [], "the model's")])
    return Utterance(text, tuple(Span(s.start, s.end, s.label) for s in found.spans), found.intent)


CHANGES = [
    str,
    lambda text: text.replace(" ", " \t "),
    lambda text: f"  {text} ?!",
    lambda text: text + "。",
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: unicodedata.normalize("NFC", text),
]


@pytest.mark.parametrize("markup", [*HARD_TEXTS, "to [Straße](street) [ﬁve](number)"])
def test_a_pin_follows_its_text_through_case_spacing_and_final_punctuation(markup):
    taught = marked(markup, "right")
    for change in CHANGES:
        assert answer([taught], (expected := marked(change(markup), "right")).text) == expected
    found = answer([taught], taught.text.upper())
    assert [found.text[start:end] for start, end, _ in found.spans] == [
        taught.text[start:end].upper() for start, end, _ in taught.spans
    ]


@pytest.mark.parametrize(
    "markup", ["at [7 a.m.](time)", "at [7 a.m](time)", "at [7a.m.](time)!", "at [7 a.m](time)?"]
)
def test_a_span_keeps_only_the_final_punctuation_that_it_was_taught_with(markup):
    assert answer([marked("at [7 a.m.](time)", "i")], marked(markup).text) == marked(markup, "i")


@pytest.mark.parametrize(("one", "other"), [("now here", "nowhere"), ("C#", "C"), ("?", "!"), ("1.5", "15")])
def test_texts_that_mean_something_else_are_not_pinned(one, other):
    assert answer([marked(one, "right")], other).intent == "the model's"


def test_corrections_of_two_spellings_each_answer_for_their_own():
    taught = [marked("call [US](country)", "dial"), marked("call us", "ask")]
    assert [answer(taught, each.text, pinned=False) for each in taught] == taught


@given(st.text(min_size=1, max_size=20), st.data())
def test_any_pinned_text_gets_spans_that_are_in_order_and_inside_it(text, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=6)))
    spans = tuple(Span(start, end, "x") for start, end in zip(cuts[::2], cuts[1::2], strict=False))
    found = answer([Utterance(text, spans, "right")], text)
    edges = [edge for start, end, _ in found.spans for edge in (start, end)]
    assert found.intent == "right"
    assert edges == sorted(edges)
    assert all(0 <= edge <= len(text) for edge in edges)


def test_a_partial_pin_leaves_the_other_words_to_the_model():
    taught = marked("[Oslo](city) to Bern")._replace(partial=True)
    found = Prediction(
        taught.text, [PredictedSpan(0, 7, "x", "Oslo to", 1), PredictedSpan(8, 12, "y", "Bern", 1)]
    )
    Pins({pin_key(taught.text): entry_for([(taught, True)])}).overrule([found])
    assert [(span.value, span.label) for span in found.spans] == [("Oslo", "city"), ("Bern", "y")]
