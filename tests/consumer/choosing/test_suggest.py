import json
import random
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.choosing.known import Known
from consumer.choosing.pool import gather
from consumer.choosing.suggesting import suggest
from consumer.store import suspects
from slotstream.events import Event, decode
from slotstream.utterance import PredictedSpan, Prediction, Query, Span, Utterance
from tests.support.helpers import DEMO, cli, cli_json, read, write_events
from tests.support.kafka import committed, flags, send
from tests.support.loop import Loop

STORED = [u for u, *_ in DEMO[:800]]
INTENTS = sorted({each.intent for each in STORED})
TRAFFIC = {u.text: u for u, *_ in DEMO[800:]}
JUNK = [
    "?!",
    "what",
    "qzx vvkj wrrp",
    "https://example.com/a/b",
    "8f3 77-1 a9 0042",
    "play " * 9,
    "a b " * 300,
]
WORDS = ["".join(letters) for letters in product("bcdfg", "aeiou", "lmnr")]


def lines(result):
    return list(map(json.loads, result.stdout.splitlines()))


def suggested(state, texts, *options):
    return cli("suggest", "-", "--state", state, *options, input="\n".join(texts))


def guessing(is_hard, out_of_scope=lambda text: False):
    def tag(queries):
        spans = ([PredictedSpan(0, 1, "slot", "", 0.3 if is_hard(text) else 1)] for text, _ in queries)
        return [
            Prediction(text, own, out_of_scope=out_of_scope(text), expects=expects)
            for (text, expects), own in zip(queries, spans, strict=True)
        ]

    return tag


def sentences(count, seed=0, words=WORDS):
    draw = random.Random(seed)
    return [" ".join(draw.sample(words, 4)) for _ in range(count)]


def test_stored_texts_their_near_duplicates_and_junk_are_skipped(trained_linear):
    long = [u.text for u in STORED if len(u.text.split()) > 5]
    near = [*(text.upper() + "!!" for text in long), *(text + " please" for text in long)]
    new = "book me the earliest ferry to Oslo", "Book me the earliest ferry to Oslo, please"
    result = suggested(trained_linear, [*JUNK, *(u.text for u in STORED), *near, *new])
    assert [each["text"] in new for each in lines(result)] == [True]
    assert "800 stored" in result.stderr and "1 too long" in result.stderr


def test_a_forgotten_text_is_not_suggested(linear):
    cli("forget", "--text", STORED[0].text, "--state", linear, "--yes")
    assert lines(suggested(linear, [STORED[0].text])) == []


def test_a_guess_is_no_label_until_it_is_made_one(linear, tmp_path):
    (path := tmp_path / "todo.jsonl").write_text((result := suggested(linear, TRAFFIC, "--count", 40)).stdout)
    assert not any(isinstance(each, Event) for each in read(path))
    accepted = [decode(json.dumps(each | each["guess"]).encode()) for each in lines(result)]
    assert Counter((each.chosen, each.holdout) for each in accepted) == {(True, False): 36, (False, True): 4}
    path.write_text(suggested(linear, TRAFFIC, "--count", 40, "--as-labels").stdout)
    assert read(path) == [each._replace(labeller="suggest") for each in accepted]


def test_the_mark_survives_a_labelling_tool(trained_linear, tmp_path):
    tasks = lines(suggested(trained_linear, TRAFFIC, "--count", 10, "--to", "prodigy"))
    answers = (json.dumps(each | {"answer": "accept", "_view_id": "blocks"}) for each in tasks)
    (path := tmp_path / "done.jsonl").write_text("\n".join(answers))
    assert Counter((each.chosen, each.holdout) for each in read(path)) == {(True, False): 9, (False, True): 1}


def test_it_works_with_the_default_tagger_beside_a_writer(state):
    with (loop := Loop(state)).stack:
        loop.start()
        assert len(lines(suggested(state, list(TRAFFIC)[:200], "--count", 5))) == 5


def test_a_topic_is_read_to_its_end_and_left_as_it_was(trained_linear, topic):
    cli("suggest", "--state", trained_linear, *flags(topic), status=1)
    send(topic, [Event(Utterance(text)) for text in TRAFFIC], partitions=3)
    result = cli("suggest", "--state", trained_linear, "--count", 7, *flags(topic))
    assert (len(lines(result)), f"of {len(TRAFFIC)} texts" in result.stderr) == (7, True)
    assert not committed(topic)


def test_doubtful_texts_are_chosen_and_the_random_share_is_fair():
    hard = set((texts := sentences(4000))[::10])
    found = suggest(map(Query, texts), guessing(hard.__contains__), Known([], []), 300, 0.5).texts
    counts = Counter((each.chosen, each.guess.text in hard) for each in found)
    assert counts[True, True] == 150 and 5 <= counts[False, True] <= 25
    assert sum(each.chosen for each in found[:100]) == 50


def test_one_kind_of_text_does_not_take_every_place():
    alike = [f"turn the {word} {how}" for word in WORDS for how in ("up", "down", "off")]
    texts = alike + sentences(300, words=[word + "s" for word in WORDS])
    found = suggest(map(Query, texts), guessing(lambda _: True), Known([], []), 20, 0).texts
    assert 1 <= sum(each.guess.text in alike for each in found) <= 8


def test_a_group_of_strange_texts_is_named_even_if_the_model_is_sure_of_them():
    strange = [f"refund my {word} order" for word in WORDS[:30]]
    known = Known([], [Utterance(text + " my") for text in sentences(200, seed=1)])
    tag = guessing(lambda text: text not in strange, strange.__contains__)
    texts, (group,), _ = suggest(map(Query, sentences(500) + strange), tag, known, 50, 0)
    assert (group.words, len(group.members)) == (["refund", "order"], 30)
    assert [each.guess.text in strange for each in texts if "new intent" in each.reason] == [True] * 5


def test_a_short_answer_to_a_question_is_no_fragment():
    asked = [Query("6"), Query("6", ("time",)), Query("7", ("time",)), Query("6", ("people",))]
    found = suggest(asked, guessing(lambda _: True), Known([], []), 9, 0).texts
    assert sorted(each.guess.expects for each in found) == [("people",), ("time",)]


@given(st.randoms(), st.integers(1, 40))
def test_the_samples_depend_on_neither_order_nor_repeats(draw, size):
    def sampled(texts):
        pool = gather(map(Query, texts), guessing(lambda text: text < "c"), Known([], []), (size, size), 0)
        return [[each.text for each in part] for part in pool[:2]]

    repeated = (texts := sentences(90)) + draw.choices(texts, k=50)
    draw.shuffle(repeated)
    assert sampled(repeated) == sampled(texts) and list(map(len, sampled(texts))) == [size, size]


def without_slots(utterance):
    return utterance._replace(spans=())


def with_another_intent(utterance):
    return utterance._replace(intent=INTENTS[INTENTS.index(utterance.intent) - 1])


@pytest.mark.parametrize("spoil", [without_slots, with_another_intent])
def test_wrong_labels_are_held_whatever_mark_they_carry(linear, spoil):
    familiar = [text for text, each in TRAFFIC.items() if each.intent in INTENTS]
    chosen = lines(suggested(linear, familiar, "--count", 100, "--random-share", 0))
    with (loop := Loop(linear)).stack:
        loop.start().receive(
            [Event(spoil(TRAFFIC[each["text"]]), holdout=False, chosen=True) for each in chosen]
        )
        assert len(list(suspects.read(loop.store))) > 85


@pytest.mark.parametrize("chosen", [True, False])
def test_chosen_texts_are_not_taken_for_drift(linear, tmp_path, chosen):
    hard = [Utterance(f"{text} now", (Span(0, 3, "name"),), "chat") for text in sentences(300)]
    source = write_events(tmp_path / "hard.jsonl", [Event(each, chosen=chosen) for each in hard])
    before = cli_json("status", "--state", linear)
    with (loop := Loop(linear)).stack:
        loop.start().receive(read(source))
        assert loop.learner.curator._policy.state.live_is_down is not chosen
    after = cli_json("status", "--state", linear)
    assert (after["suspects"], after["held_out"] == before["held_out"]) == (0, chosen)
