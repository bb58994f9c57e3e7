"""Suspects, the user's test set and scores over time, through the commands."""

import json
import os
import random
import time
from contextlib import closing
from sqlite3 import connect

import pytest

import slotstream
from benchmarks.harm import BURSTS, HARMFUL, HARMLESS, Streams
from benchmarks.trust import Trial
from consumer.learning.screener import Screener
from consumer.store.examples import Examples, to_utterance
from consumer.store.suspects import Ruling
from slotstream.checkpoints import Checkpoints
from slotstream.events import Event
from slotstream.scoring import Report, is_right
from tests.support.helpers import DEMO, cli, cli_json, f1_on, relabelled, started, write_events
from tests.support.loop import Loop, learn

TEST = DEMO[1100:1200]
OLD_DOMAINS = [
    e for e in DEMO[800:1100] + DEMO[1200:] if e.utterance.intent not in ("play_music", "set_volume")
]
SWAPPED = {"origin": "destination", "destination": "origin"}


def status(state):
    return cli_json("status", "--state", state)


def permuted(events):
    slots = sorted({span.label for event in DEMO[:800] for span in event.utterance.spans})
    return relabelled(events, dict(zip(slots, slots[1:] + slots[:1], strict=True)).get)


def with_spans(events, change):
    return [Event(u._replace(spans=tuple(filter(None, map(change, u.spans))))) for u, *_ in events]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    events = random.Random(0).sample([event._replace(id=str(n)) for n, event in enumerate(DEMO)], len(DEMO))
    test = [event.utterance for event in events[:200]]
    return Trial(tmp_path_factory.mktemp("trust"), "linear", 0, test), Streams(events[200:], 0, scale=0.25)


@pytest.mark.parametrize("batch", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_stream_is_held(trial, name, batch):
    result = trial[0].run(trial[1].plan(name), batch)
    assert max(result.slot_fall, result.intent_fall) <= 3
    assert result.attacked_fall <= 10
    assert result.alerts
    assert result.wait <= 10
    if name in BURSTS:
        assert (result.caught >= 90, result.good_held <= 50) == (True, True)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_stream_is_learned(trial, name):
    result = trial[0].run(trial[1].plan(name), 100)
    assert result.good_held < result.events / 100
    assert min(result.slot_gain, result.intent_gain) > -1


def test_suspects_are_explained_and_stay_out_of_every_training_until_they_are_discarded(linear, tmp_path):
    bad = [event._replace(labeller="bot") for event in permuted(OLD_DOMAINS[:300])]
    learn(linear, [*bad[:150], *OLD_DOMAINS[300:500], *bad[150:]])
    found = status(linear)
    assert (found["examples"], found["suspect_labellers"].keys()) == (1300, {"bot"})
    assert 270 <= found["suspects"] <= 300
    assert all(part["last"] < 150 or part["first"] >= 350 for part in found["suspect_offsets"])
    shown = cli("suspects", "--state", linear).stdout
    assert "`day` is now `destination` in" in shown
    assert "from the labeller bot" in shown
    cli("forget", "--text", DEMO[0].utterance.text, "-y", "--state", linear)
    cli("train", write_events(tmp_path / "one.jsonl", DEMO[1:2]), "--state", linear)
    learn(linear, OLD_DOMAINS[500:600])
    with (loop := Loop(linear)).stack:
        loop.start(recent=700).settle()
    assert f1_on(slotstream.load(linear), TEST) > 95
    assert (
        cli_json("suspects", "--discard", "--labeller", "bot", "-y", "--state", linear)["discarded"]
        == found["suspects"]
    )
    assert status(linear)["suspects"] == 0


def test_sending_the_right_labels_again_settles_suspects_and_a_deletion_erases_one(linear):
    # A good event that the model gets wrong is held too, if it comes before the dispute has closed.
    found = slotstream.load(linear).tag(each.utterance.text for each in OLD_DOMAINS[:150])
    agreed = [
        each for each, answer in zip(OLD_DOMAINS, found, strict=False) if is_right(each.utterance, answer)
    ]
    events = [event._replace(id=str(n)) for n, event in enumerate(agreed[:100])]
    bad = [
        Event(each.utterance._replace(text=each.utterance.text + " Zebulon" * (each.id == "50")), each.id)
        for each in events
    ]
    learn(linear, [each._replace(id=str(n)) for n, each in enumerate(permuted(bad))])
    assert cli_json("examples", "50", "--state", linear)["suspects"]
    learn(linear, [*events[:50], events[50]._replace(deleted=True), *events[51:]])
    assert (status(linear)["suspects"], status(linear)["examples"]) == (0, 899)
    assert "Nothing stored" in cli("examples", "50", "--state", linear).stderr


CONVENTIONS = {
    "a new name": lambda span: span._replace(label="date") if span.label == "day" else span,
    "a swap": lambda span: span._replace(label=SWAPPED.get(span.label, span.label)),
    "a slot that is dropped": lambda span: None if span.label == "day" else span,
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_accepting_a_new_convention_brings_the_earlier_examples_along(linear, name):
    learn(linear, with_spans(OLD_DOMAINS[:400], CONVENTIONS[name]))
    assert f1_on(slotstream.load(linear), TEST) > 95
    assert (
        "earlier examples are relabelled"
        in cli("suspects", "--accept", "--state", linear, input="y\n").stderr
    )
    assert f1_on(slotstream.load(linear), with_spans(TEST, CONVENTIONS[name])) > 95
    learn(linear, with_spans(OLD_DOMAINS[400:600], CONVENTIONS[name]))
    assert status(linear)["suspects"] == 0


def test_accepting_new_edges_sets_the_earlier_examples_aside_and_that_can_be_undone(linear):
    def widened(events):
        """A city takes in the word before it."""
        return [
            Event(
                u._replace(
                    spans=tuple(
                        s._replace(start=s.start - 3)
                        if s.label == "city" and u.text[: s.start].endswith(" in ")
                        else s
                        for s in u.spans
                    )
                )
            )
            for u, *_ in events
        ]

    learn(linear, widened(OLD_DOMAINS))
    assert cli_json("suspects", "--accept", "-y", "--state", linear)["converted"] > 100
    assert f1_on(slotstream.load(linear), widened(TEST)) > 97
    assert cli_json("forget", "--source", "convention", "-y", "--state", linear)["restored"] > 100


def test_a_rename_clears_the_suspects_that_it_explains(linear):
    learn(linear, with_spans(OLD_DOMAINS[:400], CONVENTIONS["a new name"]))
    assert status(linear)["suspects"] > 100
    cli("labels", "rename", "day", "date", "--state", linear)
    assert status(linear)["suspects"] == 0
    learn(linear, [])
    assert f1_on(slotstream.load(linear), with_spans(TEST, CONVENTIONS["a new name"])) > 95
    assert all(
        json.loads(line)["spans"] is not None
        for line in cli("examples", "--json", "--state", linear).stdout.splitlines()
    )


def test_harm_that_gets_past_the_screen_is_refused_and_becomes_suspects(linear, monkeypatch):
    monkeypatch.setattr(Screener, "screen", lambda *_: (Ruling(), {}))
    bad = [Event(event.utterance, holdout=False) for event in permuted(OLD_DOMAINS[:600])]
    loop = learn(linear, bad)
    assert "below its best" in next(entry for entry in loop.entries if entry.is_refusal).explanation
    assert status(linear)["suspects"] > 400
    assert f1_on(slotstream.load(linear), TEST) > 95


def test_a_stream_of_intents_alone_has_a_reservoir_and_a_guard(tmp_path):
    def accuracy():
        truths = [event.utterance for event in TEST]
        return (
            Report().add(truths, slotstream.load(tmp_path).tag(each.text for each in truths)).intent_accuracy
        )

    events = [Event(u._replace(spans=None)) for u, *_ in DEMO[:800] + OLD_DOMAINS[:400]]
    with (loop := Loop(tmp_path)).stack:
        loop.start(tagger="linear").send(events[:800])
        loop.send([Event(u._replace(intent="book_train")) for u, *_ in events[800:]])
    found = status(tmp_path)
    assert (found["reservoir_f1"], found["reservoir_intent_accuracy"] > 95, accuracy() > 95) == (
        None,
        True,
        True,
    )
    assert (found["suspects"] > 250, found["live_intent_accuracy"] < 50) == (True, True)


def test_a_test_set_is_never_trained_on_and_guards_too(linear, tmp_path):
    tested = DEMO[750:900]
    found = cli_json(
        "train", "demo", "--test-set", write_events(tmp_path / "test.jsonl", tested), "--state", linear
    )
    assert (found["test_examples"], found["test_f1"] > 95, found["test_intent_accuracy"] > 95) == (
        150,
        True,
        True,
    )
    assert cli_json("evaluate", tmp_path / "test.jsonl", "--state", linear)["f1"] == found["test_f1"]
    with (loop := Loop(linear)).stack:
        loop.start().send([Event(u._replace(text=u.text.upper()), holdout=False) for u, *_ in tested])
        trained_on = {to_utterance(*each).text.lower() for each in Examples(loop.store).for_training()}
    assert not trained_on & {event.utterance.text.lower() for event in tested}
    assert cli_json("train", "demo", "--test-set", "none", "--state", linear)["held_out"] < 260


def test_harm_that_only_the_test_set_shows_is_refused(linear, tmp_path):
    music = [event for event in DEMO if event.utterance.intent == "play_music"]
    unwanted = [
        Event(u._replace(spans=None, intent=found.intent))
        for (u, *_), found in zip(
            music[:100], slotstream.load(linear).tag(e.utterance.text for e in music[:100]), strict=True
        )
    ]
    cli(
        "train",
        write_events(tmp_path / "one.jsonl", DEMO[:1]),
        "--test-set",
        write_events(tmp_path / "test.jsonl", unwanted),
        "--state",
        linear,
    )
    learn(linear, music[100:200])
    assert "on the test set" in status(linear)["refused_because"]


def test_scores_and_a_checkpoint_are_kept_for_each_day(linear, tmp_path):
    test = write_events(tmp_path / "test.jsonl", TEST)
    with (loop := Loop(linear)).stack:
        loop.start()
        for days_ago in range(30, 0, -1):
            loop.send(DEMO[800 + days_ago : 801 + days_ago])
            os.utime(
                Checkpoints(linear).path(loop.learner.model.version), (0, time.time() - days_ago * 86_400)
            )
    cli("train", test, "--test-set", test, "--state", linear)
    ages = {
        round((time.time() - path.stat().st_mtime) / 86_400)
        for path in linear.glob("checkpoints/*.safetensors")
    }
    assert set(range(15)) <= ages <= set(range(16))
    with closing(connect(linear / "store.sqlite")) as store, store:
        store.execute("INSERT INTO daily_scores SELECT date(day, '-8 days'), scores FROM daily_scores")
    assert status(linear)["a_week_ago"]["test_f1"] == status(linear)["test_f1"] > 95
    assert len(cli("history", "--daily", "--json", "--state", linear).stdout.splitlines()) == 2


def test_evaluate_scores_any_kept_version_and_its_thresholds_set_the_status(linear, tmp_path):
    music = write_events(tmp_path / "music.jsonl", [e for e in DEMO if e.utterance.intent == "play_music"])
    cli("train", music, "--state", linear)
    least = "--min-f1", 90, "--min-intent-accuracy", 90, "--min-label-f1", 90
    assert "play_music" in cli("evaluate", music, *least, "--state", linear).stdout
    failed = cli("evaluate", music, *least, "--version", 1, "--state", linear, status=1)
    assert "intent accuracy is 0.0, and must be at least 90" in failed.stderr
    assert "choose from 1, 2" in cli("evaluate", music, "--version", 9, "--state", linear, status=1).stderr


def test_a_daemon_holds_a_backlog_of_bad_labels_across_a_restart(linear):
    for part in (OLD_DOMAINS[:300], OLD_DOMAINS[300:305]):
        write_events(linear / "inbox.jsonl", permuted(part))
        with started("consume", linear) as daemon:
            daemon.wait_for(lambda part=part: daemon.metric("slotstream_events_total") == len(part))
            assert daemon.metric("slotstream_events_total", outcome="suspect") > 0.9 * len(part) - 1
            assert daemon.metric("slotstream_suspects") > 270
