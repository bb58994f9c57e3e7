"""Finding entries in texts, and what that does to a tagger's answers."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotstream.entries import Entry
from slotstream.errors import BadEvent
from slotstream.lists.catalogue import Catalogue, Part
from slotstream.lists.patterns import compiled_pattern, places_of
from slotstream.lists.segment import Item, Kind, Segment
from slotstream.model import Model
from slotstream.utterance import PredictedSpan, Prediction, Query


@pytest.fixture(scope="module")
def linear(trained_linear):
    return Model.served_by(trained_linear).tagger


def value(slot, text, *synonyms, kind=Kind.VALUE):
    return slot, kind, text, synonyms


def listing(tagger, *entries):
    items = [Item(group, *entry) for group, entry in enumerate(entries, 1)]
    return tagger.with_lists(Catalogue([Part(Segment.of([each.group for each in items], items), 1)]))


def spans(tagger, query):
    (answer,) = tagger.tag([query])
    return {span.value: span.label for span in answer.spans}


def canonical(tagger, typed, slot="city"):
    span = PredictedSpan(0, len(typed), slot, typed, 1)
    tagger.listing.add_canonicals([Prediction(typed, [span])])
    return span.canonical


CITIES = [
    value("city", "New York", "NYC", "the Big Apple"),
    *(value("city", name) for name in ("Zürich", "Gießen", "St. Louis", "Gambia", "Malta", "Marta", "東京")),
    value("city", "Winston-Salem"),
    value("language", "C++"),
]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        *((typed, "New York") for typed in ("NEW  york", "nyc", "new yrok", "newyork", "the big appel")),
        *((typed, "Zürich") for typed in ("zurich", "Zu\u0308rich", "zurch", "zurrich", "zutich")),
        ("GIESSEN", "Gießen"),
        ("st louis", "St. Louis"),
        ("winston salem", "Winston-Salem"),
        ("東京", "東京"),
        *((typed, None) for typed in ("Zambia", "Manta", "nyk", "New York City", "york", "C++", "?")),
    ],
)
def test_a_span_gets_its_value_however_it_is_typed_but_never_by_a_guess(linear, typed, expected):
    assert canonical(listing(linear, *CITIES), typed) == expected


def test_a_role_has_its_entitys_list_and_a_list_outranks_an_example(linear):
    taught = value("city.to", "Big Smoke", "nyc", "ldn", kind=Kind.EXAMPLE)
    tagger = listing(linear, taught, *CITIES, value("city.from", "Zürich HB", "zurich"))
    assert [canonical(tagger, each, "city.to") for each in ("nyc", "ldn")] == ["New York", "Big Smoke"]
    assert [canonical(tagger, "zurich", f"city.{role}") for role in ("from", "to")] == ["Zürich HB", "Zürich"]


_phrases = st.lists(st.sampled_from(["a", "b", "ab", "7"]), min_size=1, max_size=3).map(" ".join)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(values=st.sets(_phrases, min_size=1), texts=st.lists(st.lists(_phrases).map(" ".join), min_size=1))
def test_the_matches_are_those_that_lie_within_no_other(linear, values, texts):
    every = {
        (n, *found.span(1))
        for n, text in enumerate(texts)
        for each in values
        for found in re.finditer(rf"(?=\b({each})\b)", text)
    }
    expected = {
        (n, start, end)
        for n, start, end in every
        if sum(m == n and first <= start and end <= last for m, first, last in every) == 1
    }
    found = listing(linear, *(value("x", each) for each in values)).listing.sources(texts)
    assert sorted(each[:3] for each in found) == sorted(expected)


@pytest.mark.parametrize("folder", ["trained_linear", pytest.param("trained", marks=pytest.mark.slow)])
def test_a_new_value_is_found_and_context_still_decides(folder, request):
    plain = Model.served_by(request.getfixturevalue(folder)).tagger
    tagger = listing(plain, *(value("destination", each) for each in ("Vexmoor Quay", "To", "tickot")))
    typed = "Vexmoor Quay", "vexmor quay", "tickot"  # The speller would make `ticket` of the last.
    found, before = (
        [spans(one, f"what about {each} then").get(each) for each in typed] for one in (tagger, plain)
    )
    assert found == ["destination"] * 3 != before
    usual = "a ticket from Oslo to Bergen"
    assert spans(tagger, usual) == spans(plain, usual) == {"Oslo": "origin", "Bergen": "destination"}


def test_a_slot_needs_no_example(linear):
    code = value("booking", r"[A-Z]{2}\d{6}", kind=Kind.PATTERN)
    tagger = listing(linear, code, value("film", "To"), value("film", "Solaris"), value("film", "Oslo"))
    found = spans(tagger, "a ticket from Oslo to Bergen, for QX123456 and solaris but not QX1234567")
    assert {text: slot for text, slot in found.items() if slot in ("booking", "film")} == {
        "QX123456": "booking",
        "solaris": "film",
    }
    assert spans(tagger, Query("to", ("film",))) == {"to": "film"}


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(a", "missing"), ("(?<=a)b", "lookaround"), (r"(a)\1", "escape"), (r"\pL{900}", "too large")],
)
def test_a_pattern_that_cannot_be_compiled_is_refused_with_the_cause(pattern, cause):
    with pytest.raises(BadEvent, match=cause):
        Entry.of_pattern("slot", pattern)


def test_a_pattern_ends_on_any_text_and_matches_anywhere_in_a_long_one():
    assert not list(places_of(compiled_pattern("(a+)+b|c*"), "a" * 20_000))
    for gap in range(150, 650, 7):
        text = "é" * gap + " 123456 " + "x" * 500
        assert list(places_of(compiled_pattern(r"\d{3}|\d{6}|^x|é$"), text)) == [(gap + 1, gap + 7)]
