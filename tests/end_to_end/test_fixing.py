"""Revisions, pins and renames, through the commands."""

import json
import os
import signal
import subprocess
import time

import httpx
import pytest

import slotstream
from consumer.store import intake
from slotstream.events import Event
from slotstream.scoring import is_right
from tests.support.helpers import (
    COMMAND,
    DEMO,
    cli,
    cli_json,
    f1_on,
    holds_text,
    marked,
    read,
    relabelled,
    rows,
    started,
    wait_for,
    write_events,
)
from tests.support.loop import Loop, learn

A, B = marked("to [Oslo](city)", "book"), marked("to [Oslo](name)", "book")
FIX, FIXED = "a train from [Oslo](artist) to Bergen", marked("a train from [Oslo](artist) to Bergen", "odd")
TEST = DEMO[1100:1200]


def lines(*arguments):
    return [json.loads(line) for line in cli(*arguments, "--json").stdout.splitlines()]


def exported(state, tmp_path):
    (path := tmp_path / "export.jsonl").write_bytes(cli("export", "--state", state).stdout_bytes)
    return read(path)


def label_of_oslo(state):
    (found,) = lines("examples", "--text", "TO  oslo", "--state", state)
    return found["spans"][0]["label"]


def answers(state, utterance):
    return is_right(utterance, *slotstream.load(state).tag([utterance.text]))


def test_forgetting_bad_corrections_brings_the_good_labels_back(linear, tmp_path):
    bad = [
        event._replace(labeller="bot") for event in relabelled(DEMO[:300], str.upper) if event.utterance.spans
    ]
    source = write_events(tmp_path / "bad.jsonl", bad)
    cli("train", source, "--state", linear)
    cli("rollback", 1, "--state", linear)
    asked = cli("forget", "--source", source, "--offsets", "0..", "--state", linear, input="y\n").stderr
    assert f"earlier labels return for {len(bad)} examples, and 0 examples" in asked
    cli("resume", "--state", linear)
    learn(linear, [])
    assert exported(linear, tmp_path) == DEMO[:800]
    assert f1_on(slotstream.load(linear), DEMO[:300]) > 95
    source.touch()
    cli("train", source, "--state", linear)
    assert cli_json("status", "--state", linear)["stale"] == len(bad)


def test_a_labeller_is_shown_exported_and_forgotten_without_taking_what_another_agreed_with(linear, tmp_path):
    learn(linear, [Event(A, labeller="ann"), Event(B, labeller="bot"), Event(FIXED, labeller="bot")])
    learn(linear, [Event(FIXED, labeller="ann")])
    (found,) = lines("examples", "--label", "name", "--labeller", "bot", "--state", linear)
    assert [(each["labeller"], each["offset"]) for each in found["revisions"]] == [("ann", 0), ("bot", 1)]
    assert (
        "earlier: to [Oslo](city)  → book; labelled by ann"
        in cli("examples", "--text", A.text, "--state", linear).stdout
    )
    assert exported(linear, tmp_path)[800:] == [Event(B, labeller="bot"), Event(FIXED, labeller="bot")]
    assert cli_json("forget", "--labeller", "bot", "-y", "--state", linear)["restored"] == 2
    assert exported(linear, tmp_path)[800:] == [Event(A, labeller="ann"), Event(FIXED, labeller="ann")]


@pytest.mark.parametrize("through", ["train", "produce"])
def test_an_old_file_undoes_no_fix_until_it_is_restored_or_written_again(linear, tmp_path, through):
    old, new = (write_events(tmp_path / f"{n}.jsonl", [Event(each)]) for n, each in enumerate([A, B]))
    os.utime(new, (0, time.time() - 100))  # The fix may be the older file of the two.

    def send(source, *options):
        if through == "train":
            return cli("train", source, *options, "--state", linear).stderr
        (inbox := tmp_path / "inbox.jsonl").unlink(missing_ok=True)
        cli("produce", source, *options, "--to", inbox)
        return cli("train", inbox, "--state", linear).stderr

    send(old), send(new)
    assert "Skipped 1 as stale" in send(old)
    assert (label_of_oslo(linear), cli_json("status", "--state", linear)["stale"]) == ("name", 1)
    send(old, "--restore"), send(new)
    assert label_of_oslo(linear) == "city"
    os.utime(new, (0, time.time() + 1))
    send(new)
    assert label_of_oslo(linear) == "name"


def test_forget_by_text_takes_every_revision_and_rejection_and_two_options_intersect(linear, tmp_path):
    secret = marked("call [Zebulon](name)")
    events = [Event(secret, "a"), Event(secret._replace(spans=()), "a"), Event(secret, "b"), Event(A, "b")]
    source = write_events(tmp_path / "events.jsonl", events)
    with source.open("a") as file:
        file.write('{"id": "c", "text": "call Zebulon", "spans": 5}\n{"text": "call Zebulon", \n')
    cli("train", source, "--state", linear)
    assert "Nothing stored" in cli("forget", "a", "--text", A.text, "-y", "--state", linear).stdout
    result = cli("forget", "--text", secret.text, "-y", "--state", linear)
    assert "1 examples and 2 rejections for good, with every revision: 3 in all" in result.stderr
    source.touch()
    assert cli_json("train", source, "--state", linear)["examples"] == 801
    assert not holds_text(linear, "Zebulon")


def test_offsets_are_those_of_the_file_as_it_is_now(linear, tmp_path):
    source = write_events(tmp_path / "events.jsonl", DEMO[800:900])
    cli("train", source, "--state", linear)
    source.unlink()
    for _ in range(2):
        cli("train", write_events(source, DEMO[900:910]), "--state", linear)
    assert (
        cli_json("forget", "--source", source, "--offsets", "6..", "-y", "--state", linear)["examples"] == 5
    )


def test_a_folder_keeps_its_policy_settings_and_its_reservoir_fills_again(linear, tmp_path):
    def train(events, *options):
        status = cli_json(
            "train", write_events(tmp_path / "events.jsonl", events), *options, "--state", linear
        )
        return [status[name] for name in ("policy", "epsilon", "recent")], status["held_out"]

    train(DEMO[:1], "--epsilon", 1, "--recent", 500)
    assert train([])[0] == ["default", 1, 500]
    assert train([], "--policy", "always", "--recent", 0) == (["always", 1, None], 0)
    settings, held_out = train(DEMO[800:1400], "--policy", "default")
    assert (settings, held_out > 30) == (["default", 1, None], True)


def test_a_pin_outlasts_corrections_retrains_and_exports_but_not_a_rollback_or_removal(linear, tmp_path):
    assert not answers(linear, FIXED)
    assert cli_json("fix", FIX, "--intent", "odd", "--state", linear)["version"] == 2
    assert answers(linear, marked("A TRAIN  from [oslo](artist) to Bergen.", "odd"))
    learn(linear, [FIXED._replace(intent="book_train"), *DEMO[800:900]])
    cli("retrain", "--state", linear)
    cli("export", "--model", tmp_path / "model", "--state", linear)
    assert answers(linear, FIXED)
    assert answers(tmp_path / "model", FIXED)
    assert not holds_text(tmp_path / "model", "to Bergen")
    assert Event(FIXED, pin=True) in exported(linear, tmp_path)
    assert [each["intent"] for each in lines("pins", "--state", linear)] == ["odd"]
    cli("rollback", 1, "--state", linear)
    assert not answers(linear, FIXED)
    assert "resume" in cli("fix", FIX, "--state", linear, status=1).stderr
    cli("resume", "--state", linear)
    assert answers(linear, FIXED)
    cli("pins", "--remove", FIXED.text.upper(), "--state", linear)
    assert not answers(linear, FIXED)
    assert "no such text" in cli("pins", "--remove", FIXED.text, "--state", linear, status=1).stderr


def test_the_latest_pin_wins_and_an_old_file_does_not_pin_again(linear, tmp_path):
    first = write_events(tmp_path / "pins.jsonl", [Event(A, pin=True)])
    cli("train", first, "--state", linear)
    cli("fix", "To [Oslo](name)!", "--state", linear)
    cli("train", first, "--state", linear)
    assert answers(linear, B._replace(intent=None))
    cli("fix", "--from", first, "--state", linear)
    assert answers(linear, A)
    cli("pins", "--remove", A.text, "--state", linear)
    assert cli_json("train", first, "--state", linear)["pins"] == 0


def test_pins_past_the_limit_are_refused(linear, monkeypatch):
    monkeypatch.setattr(intake, "MAX_PINS", 1)
    cli("fix", "one", "--intent", "a", "--state", linear)
    cli("fix", "One.", "--intent", "b", "--state", linear)
    assert "limit is 1 pins" in cli("fix", "two", "--intent", "a", "--state", linear, status=1).stderr


def test_fixing_an_intent_can_keep_the_slots(linear):
    text, spans, *_ = next(event.utterance for event in DEMO if event.utterance.spans)
    cli("fix", text, "--intent", "odd", "--keep-slots", "--state", linear)
    assert answers(linear, FIXED._replace(text=text, spans=spans))


def test_texts_like_a_pinned_one_gain(linear):
    like = marked("track my parcel [5523](parcel) please", "track")
    cli("fix", "track my parcel [4410](parcel)", "--intent", "track", "--state", linear)
    assert answers(linear, like)


def test_every_correction_is_answered_in_every_later_version(linear):
    corrected = [event.utterance._replace(intent=f"odd{n % 7}") for n, event in enumerate(DEMO[:400])]
    loop = Loop(linear)
    with loop.stack:
        loop.start("never", epsilon=100).learner.curator.store(rows(corrected))
        loop.settle()
        for step in (loop.learner.train, lambda: loop.send(DEMO[800:900])):
            step()
            loop.learner.collect_retrain()
            assert all(map(is_right, corrected, slotstream.load(linear).tag(each.text for each in corrected)))


@pytest.mark.slow
def test_a_daemon_and_its_replica_serve_a_fix_and_a_change_of_tagger_keeps_it(state, tmp_path):
    def is_fixed(server):
        reply = httpx.post(f"{server.url}/v1/tag", json={"texts": [FIXED.text + "?"]})
        return reply.is_success and reply.json()["results"][0]["intent"] == "odd"

    shared = tmp_path / "shared"
    with (
        started("consume", state, "--publish", shared) as daemon,
        started("serve", state, follow=shared) as replica,
    ):
        cli("fix", FIX, "--intent", "odd", "--state", state)
        assert is_fixed(daemon)
        replica.wait_for(lambda: is_fixed(replica))
    with started("consume", state, "--tagger", "linear") as daemon:
        done = cli_json("retrain", "--wait", "--state", state)
        assert (done["outcome"], done["version"]) == (
            "swap",
            httpx.get(f"{daemon.url}/readyz").json()["version"],
        )
        assert (daemon.status()["tagger"], is_fixed(daemon)) == ("linear", True)


def test_the_request_of_a_killed_command_is_dropped(linear):
    with started("consume", linear) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        arguments = [COMMAND, "forget", "--since", "2001-01-01", "-y", "--state", linear]
        with subprocess.Popen(arguments) as command:
            wait_for(lambda: any(each.stat().st_size for each in linear.glob("request-*")))
            command.kill()
        daemon.process.send_signal(signal.SIGCONT)
        cli("resume", "--state", linear)
        assert daemon.status()["examples"] == 800
    assert not list(linear.glob("request-*"))


@pytest.mark.parametrize("new", ["date", "time"], ids=["rename", "merge"])
@pytest.mark.parametrize("tagger", ["linear", pytest.param("state", marks=pytest.mark.slow)])
def test_a_rename_reaches_everything_at_once_and_can_be_undone(request, tmp_path, tagger, new):
    state = request.getfixturevalue(tagger)

    def rename(label):
        return new if label == "day" else label

    cli("fix", "zzz [then](day)", "--state", state)
    before = f1_on(slotstream.load(state), TEST), cli_json("status", "--state", state)
    cli("labels", "rename", "day", new, "--state", state)
    status = cli_json("status", "--state", state)
    assert f1_on(slotstream.load(state), relabelled(TEST, rename)) >= before[0]
    assert status["reservoir_f1"] >= before[1]["reservoir_f1"]
    assert (status["decisions"]["swap"], "day" in status["slots"]) == (1, False)
    assert answers(state, marked(f"zzz [then]({new})"))
    loop = learn(state, DEMO[700:1000])
    assert loop.entries[-1].published
    assert f1_on(slotstream.load(state), relabelled(TEST, rename)) >= before[0] - 2
    assert "day" not in cli_json("labels", "--state", state)["slots"]
    cli("labels", "undo", "--state", state)
    assert [event for event in exported(state, tmp_path) if not event.pin] == DEMO[:1000]
    assert f1_on(slotstream.load(state), TEST) >= before[0] - 2
    assert "no rename" in cli("labels", "undo", "--state", state, status=1).stderr


def test_renames_chain_reverse_and_follow_a_retrain_or_a_rollback(linear):
    def intent():
        return slotstream.load(linear).tag(["Oslo weather"])[0].intent

    loop = Loop(linear)
    with loop.stack:
        loop.start().learner.train()
        for old, new in (
            ("get_weather", "a"),
            ("a", "b"),
            ("b", "get_weather"),
            ("get_weather", "c"),
        ):
            loop.learner.curator.rename("intent", old, new)
            assert intent() == new
        loop.learner.collect_retrain()
        assert (loop.entries[-1].kind, intent()) == ("swap", "c")
        loop.learner.curator.rename("intent", "c", "set_reminder")
        loop.send([marked("zzz", "a")])
    assert set(cli_json("labels", "--state", linear)["intents"]) == {
        "book_table",
        "book_train",
        "set_reminder",
    }
    cli("rollback", 1, "--state", linear)
    assert intent() == "get_weather"
    cli("resume", "--state", linear)
    assert intent() == "set_reminder"


def test_labels_are_listed_with_likely_typos_and_a_wrong_name_gets_a_hint(linear):
    learn(linear, [marked("to [Oslo](ctiy)", "day")])
    found = cli_json("labels", "--state", linear)["slots"]
    assert {name for name, each in found.items() if each["likely_typo_of"]} == {"ctiy"}
    assert found["day"]["examples"] == sum("slot:day" in event.utterance.labels for event in DEMO[:800])
    assert found["day"]["f1"] > 90
    assert (
        "did you mean 'origin'" in cli("labels", "rename", "orgin", "x", "--state", linear, status=1).stderr
    )
    assert "--kind" in cli("labels", "rename", "day", "x", "--state", linear, status=2).stderr
