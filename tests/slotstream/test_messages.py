"""Messages with their answers, alone and through `query`."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import slotstream
from slotstream.cli import query
from slotstream.cli.output import marked_up
from slotstream.errors import BadEvent
from slotstream.events import decode
from slotstream.messages import Answerer
from slotstream.utterance import PredictedSpan, Prediction, RankedIntent
from tests.support.helpers import cli, cli_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
NAMES = st.sampled_from(["text", "expects", "predicted", "intent", "spans", "error", "id"]) | st.text()


@pytest.fixture(scope="module")
def model(trained_linear):
    return slotstream.load(trained_linear).warmed()


def as_event(payload):
    with suppress(BadEvent):
        return decode(payload)
    return None


def queried(state, messages, *more):
    lines = "".join(json.dumps(each) + "\n" for each in messages)
    return cli("query", "--state", state, *more, input=lines).stdout


@given(st.dictionaries(NAMES, VALUES, max_size=4), st.none() | st.text(), st.sampled_from([None, 1]))
def test_a_message_keeps_its_fields_and_means_to_the_daemon_what_it_did(model, fields, text, indent):
    fields |= {} if text is None else {"text": text}
    sent = json.dumps(fields, indent=indent).encode() + b"\n"
    (answered,) = Answerer().answer(model, [sent])
    message = json.loads(answered.value)
    answer = message.pop("predicted")
    assert message == {name: value for name, value in fields.items() if name != "predicted"}
    assert answer == {"error": answered.error} if answered.error else answer["text"] == fields["text"]
    assert as_event(answered.value) == as_event(sent)


@given(st.lists(st.binary(max_size=20) | st.just(b'{"text": "hi"}'), max_size=5))
def test_any_bytes_become_objects_in_the_same_order(model, sent):
    answers = [json.loads(each.value)["predicted"] for each in Answerer().answer(model, sent)]
    assert ["error" not in each for each in answers] == [each == b'{"text": "hi"}' for each in sent]


def test_query_answers_json_lines_and_passes_bad_ones_on(trained_linear, model):
    lines = [
        b'\xef\xbb\xbf{"id": 1, "said": "Oslo weather", "score": NaN}',
        b"",
        b'{"said": "Oslo", "expects": ["origin"]}',
        b'{"said": "Oslo", "expects": "origin"}',
        json.dumps({"said": "a" * 20_001}).encode(),
        b'{"said": "cut',
        b"\xff",
    ]
    asking = "--text-field", "said", "--expects", "day,city", "--top", 2
    result = cli("query", "--state", trained_linear, *asking, input=b"\r\n".join(lines))
    answers = [json.loads(line)["predicted"] for line in result.stdout.splitlines()]
    expected = model.tag(
        ["Oslo weather", slotstream.Query("Oslo", ("origin",))], expects=["city", "day"], top=2
    )
    assert answers[:2] == [each.to_dict() for each in expected]
    for answer, cause in zip(
        answers[2:], ["a list of slots", "limit is 20000", "JSON", "UTF-8"], strict=True
    ):
        assert cause in answer["error"]
    assert "4 lines could not be tagged" in result.stderr


@pytest.mark.parametrize("size", [4, 5, 6, 7])
def test_plain_lines_stay_text_wherever_a_read_ends(trained_linear, monkeypatch, size):
    monkeypatch.setattr(query, "_BYTES_AT_ONCE", size)
    sent = '\ufeffhé\r\n{"text": "hi"}\r\n\r\nab\rc\n'.encode()
    lines = cli("query", "--state", trained_linear, "--json", input=sent).stdout.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["hé", '{"text": "hi"}', "", "ab", "c"]


def test_an_option_says_what_the_lines_are(trained_linear):
    assert cli_json("query", "--state", trained_linear, "--input", "text", input="{}")["text"] == "{}"
    assert cli_json("query", "--state", trained_linear, "--input", "jsonl", input="hi")["unread"] == "hi"


def test_a_pipe_gets_details_only_if_it_asks(trained_linear):
    asked = "query", "Oslo weather", "--state", trained_linear
    assert cli(*asked).stdout == "[Oslo](city) weather  → get_weather\n"
    assert cli(*asked, "--top", 3).stdout.count(", ") == 2
    span, ranking = PredictedSpan(3, 6, "city", "NYC", 1, "New York"), [RankedIntent(n, 0.4) for n in "ab"]
    answer = Prediction("to NYC", [span], "a", 0.4, out_of_scope=True, intent_ranking=ranking)
    plain, detailed = ("".join(p for p, _ in marked_up(answer, details=wanted)) for wanted in (False, True))
    assert plain == "to [NYC](city)  → a"
    assert detailed == "to [NYC](city:New York)  → a 0.40, b 0.40  (out of scope)"


OWN_LABELS = [
    {"intent": "own"},
    {"label": "own"},
    {"spans": [{"start": 0, "end": 1, "label": "own"}]},
    {"entities": [{"start": 0, "end": 1, "entity": "own"}], "intent": "own"},
]


@pytest.mark.parametrize("format_", [(), ("--format", "events")], ids=str)
def test_answers_that_are_fed_back_teach_nothing(trained_linear, tmp_path, format_):
    messages = [{"text": "a train from Oslo to Bergen"}, {"text": "Oslo weather", "user": 7}, {"user": 8}]
    (tagged := tmp_path / "tagged.jsonl").write_text(queried(trained_linear, messages, "--top", 2))
    train = "train", "--state", tmp_path / "new", "--tagger", "linear"
    for command in train, ("produce", "--to", tmp_path / "inbox.jsonl"):
        told = cli(*command, tagged, *format_, status=1).stderr
        assert "no usable event" in told
        assert "`predicted` is a model's answer" in told


def test_a_messages_own_labels_are_read_as_if_it_had_no_answer(trained_linear):
    messages = [{"text": f"a train from Oslo at {n}"} | own for n, own in enumerate(OWN_LABELS)]
    before = cli("convert", "-", "--to", "events", input="\n".join(map(json.dumps, messages))).stdout
    after = cli("convert", "-", "--to", "events", input=queried(trained_linear, messages)).stdout
    assert (after, after.count("\n"), "origin" in after) == (before, len(messages), False)
