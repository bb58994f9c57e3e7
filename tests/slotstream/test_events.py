import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotstream.entries import Entry
from slotstream.errors import REJECTION_CODES, BadEvent
from slotstream.events import MAX_EVENT_BYTES, Event, decode, decode_row, encode, identity_in
from slotstream.utterance import Utterance
from tests.support.helpers import DEMO, marked


def event(**fields):
    return decode(json.dumps(fields).encode())


def span(start, end, label="city"):
    return {"start": start, "end": end, "label": label}


def test_spans_and_tags_give_the_same_utterance():
    by_spans = event(text="fly to New York", spans=[span(7, 15)], intent="book")
    by_tags = event(tokens=["fly", "to", "New", "York"], tags=["O", "o", "b-city", "I-city"], intent="book")
    assert by_spans == by_tags == Event(marked("fly to [New York](city)", "book"))


def test_tags_are_placed_in_the_text_when_both_are_sent():
    found = event(text="to  Oslo, now", tokens=["to", "Oslo", ",", "now"], tags=["O", "S-city", "O", "O"])
    assert found.utterance == marked("to  [Oslo](city), now")


def test_an_offset_may_be_written_with_a_point():
    assert encode(event(text="to Oslo", spans=[span(3.0, 7.0)])) == encode(Event(marked("to [Oslo](city)")))


def test_no_slots_differs_from_unknown_slots():
    assert event(text="hello", spans=[]).utterance.spans == ()
    assert event(text="hello", intent="greet").utterance.spans is None


def test_spans_are_sorted_and_lose_their_edge_spaces():
    found = event(text="Oslo to Bergen ", spans=[span(7, 15), span(0, 5)])
    assert found.utterance == marked("[Oslo](city) to [Bergen](city) ")


@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf", b"\0\0\0\0\x07"])
def test_a_byte_order_mark_or_registry_frame_is_passed_over(prefix):
    assert decode(prefix + b'{"id": 7, "text": "hi", "spans": []}') == Event(Utterance("hi", ()), "7")


@pytest.mark.parametrize(
    ("payload", "code", "cause"),
    [
        (b'{"text": "caf\xe9"}', "bad_utf8", "byte 13"),
        (b'{"text": ', "bad_json", "EOF"),
        (b'{"text": "\\ud83d", "spans": []}', "bad_json", "Invalid JSON"),
        (b'{"x": ' + b"[" * 100_000, "bad_json", "recursion"),
        (b"\0\0\0\0\x01\x08Oslo", "bad_json", "Avro"),
        (b" " * (MAX_EVENT_BYTES + 1), "too_large", "1000000 bytes"),
        ([1], "bad_field", "object"),
        ({"text": 5}, "bad_field", "`text`"),
        ({"id": [], "text": "a", "spans": []}, "bad_field", "`id`"),
        ({"text": "ab", "spans": [span("0", 1)]}, "bad_field", "`spans.0.start`"),
        ({"text": "ab", "spans": [span(0, 1.5)]}, "bad_field", "`spans.0.end`"),
        ({"text": "ab", "spans": [span(0, True)]}, "bad_field", "`spans.0.end`"),
        ({"text": "ab", "spans": [span(0, float("inf"))]}, "bad_field", "`spans.0.end`"),
        ({"spans": []}, "bad_field", "no `text`"),
        ({"deleted": True}, "bad_field", "deletion"),
        ({"text": "a"}, "no_labels", "spans"),
        ({"text": " ", "spans": []}, "empty_text", "empty"),
        ({"text": "a" * 20_001, "spans": []}, "too_large", "20000"),
        ({"text": "🚕 Oslo", "spans": [span(3, 7)]}, "span_range", "code points"),
        ({"text": "a b", "spans": [span(1, 2)]}, "span_range", "white space"),
        ({"text": "abc", "spans": [span(0, 2), span(1, 3)]}, "span_overlap", "0..2 and 1..3"),
        ({"text": "a", "spans": [span(0, 1, " ")]}, "bad_label", "slot"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "tag_count", "2 tokens but 1 tags"),
        ({"tokens": ["a"], "tags": ["city"]}, "bad_tag", "tag number 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_names_its_cause(payload, code, cause):
    with pytest.raises(BadEvent) as raised:
        decode(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
    assert raised.value.code == code
    assert cause in str(raised.value)


_offsets = st.integers(-1, 8)
_anything = st.none() | st.booleans() | st.integers() | st.text(max_size=3)
_fields = st.fixed_dictionaries(
    {},
    optional={
        "id": _anything,
        "text": st.text(max_size=8),
        "spans": st.lists(st.builds(span, _offsets, _offsets, st.text(max_size=2)), max_size=2),
        "tokens": st.lists(st.text(max_size=2), max_size=2),
        "tags": st.lists(st.sampled_from(["O", "B-a", "I-a", "E-b", "x"]), max_size=2),
        "intent": _anything,
        "deleted": st.booleans(),
        "holdout": st.booleans(),
    },
)


@given(st.binary() | _fields.map(lambda fields: json.dumps(fields).encode()))
def test_any_payload_is_rejected_or_survives_a_round_trip(payload):
    try:
        decoded = decode(payload)
    except BadEvent as error:
        assert error.code in REJECTION_CODES
    else:
        assert decode(encode(decoded)) == decoded


@given(st.sampled_from(DEMO[:50]), st.data())
def test_a_mangled_event_is_read_or_rejected(sent, data):
    payload = bytearray(encode(sent._replace(id="a")))
    scraps = st.binary(max_size=2) | st.sampled_from(
        [b"1e999", b"NaN", b"-", b"9" * 5000, b"\\ud800", b"[" * 300]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(payload)))
        payload[at : at + data.draw(st.integers(0, 3))] = data.draw(scraps)
    row = decode_row("test", 0, bytes(payload))
    if isinstance(row.content, BadEvent):
        assert row.content.code in REJECTION_CODES
        assert (identity_in(row.payload).key or "id:").startswith(("id:", "text:"))
    else:
        assert decode(encode(row.content)) == row.content


@pytest.mark.parametrize(
    "given",
    [
        1800000000,
        "1800000000",
        1800000000000,
        "2027-01-15T08:00Z",
        "2027-01-15 09:00+01:00",
        "2027-01-15T08:00:00",
    ],
)
def test_a_time_is_iso_8601_or_unix_seconds(given):
    assert event(text="hi", intent="greet", updated_at=given).updated_at == 1800000000


@pytest.mark.parametrize(
    "fields", [{"updated_at": "today"}, {"updated_at": -1}, {"pin": "yes"}, {"labeller": []}]
)
def test_a_bad_time_pin_or_labeller_is_named(fields):
    with pytest.raises(BadEvent, match=f"`{next(iter(fields))}`"):
        event(text="hi", intent="greet", **fields)


def test_a_null_is_an_absent_field():
    names = "id tokens tags partial deleted holdout restore numbered labeller updated_at pin slot intent"
    spans = [span(0, 4) | {"canonical": None}]
    assert event(text="Oslo", spans=spans, **dict.fromkeys(names.split())) == Event(marked("[Oslo](city)"))


def test_partial_spans_and_canonical_values_are_kept():
    found = event(
        text="to NYC or Bern", spans=[span(10, 14), span(2, 6) | {"canonical": "New York"}], partial=True
    )
    assert found.utterance == marked("to [NYC](city) or [Bern](city)")._replace(
        partial=True, canonicals=((3, "New York"),)
    )
    assert decode(encode(found)) == found
    assert event(text="hi", spans=[], intent="greet", partial=True).utterance == Utterance(
        "hi", None, "greet"
    )


@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        ({"value": " New York", "synonyms": ["NYC", "", "NYC"]}, Entry("a", "New York", synonyms=("NYC",))),
        ({"value": 5003, "pattern": None, "id": 7}, Entry("a", "5003")),
        ({"pattern": r"\d{6} ", "deleted": True, "labeller": "ann"}, Entry("a", r"\d{6} ", is_pattern=True)),
        ({"text": "hi", "intent": "greet", "value": {}}, None),
        ({"id": "a1", "deleted": True}, None),
    ],
)
def test_list_values_and_patterns(fields, entry):
    found = event(slot="a", **fields)
    assert (found.entry, found.deleted) == (entry, "deleted" in fields)
    assert decode(encode(found)) == found


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"slot": "a", "deleted": True}, "either a `value`"),
        ({"slot": "a", "value": "b", "pattern": "c"}, "either a `value`"),
        ({"slot": "a", "value": "b", "synonyms": "c"}, "`synonyms`"),
        ({"slot": "a", "value": "b" * 1001}, "`value`: .* 1000"),
        ({"text": "hi", "spans": [], "partial": True}, "`partial`"),
        (
            {"text": "x" * 1500, "spans": [span(n, n + 1, f"s{n}") for n in range(1500)]},
            "1500 .* one event is 100",
        ),
        ({"tokens": ["x"] * 101, "tags": [f"B-{n}" for n in range(101)]}, "101 distinct"),
    ],
)
def test_what_is_wrong_is_named(fields, cause):
    with pytest.raises(BadEvent, match=cause):
        event(**fields)
