"""Fixing mistakes, with and without a running daemon."""

import json
import os
import signal
from contextlib import nullcontext
from datetime import date, timedelta

import httpx
import pytest

import slotstream
from slotstream.events import Event
from tests.support.helpers import (
    DEMO,
    child_of,
    cli,
    cli_json,
    has_ended,
    holds_text,
    marked,
    started,
    write_events,
)
from tests.support.loop import learn

SECRET = Event(marked("call [Zebulon Quux](secret_name)", "call"), "s1", holdout=False)


def knows_secret(state):
    return "secret_name" in slotstream.load(state).tagger.snapshot().config["labels"]["slots"]


def kinds(state):
    return [
        json.loads(line)["kind"] for line in cli("history", "--state", state, "--json").stdout.splitlines()
    ]


def test_a_rollback_holds_across_a_restart_until_resume(linear):
    learn(linear, DEMO[800:1000])
    assert cli_json("rollback", "--state", linear) == {"version": 2, "held": True}
    assert "resume" in cli("train", "demo", "--state", linear, status=1).stderr
    with started("consume", linear) as daemon:
        write_events(linear / "inbox.jsonl", DEMO[1000:1100])
        daemon.wait_for(lambda: daemon.status()["examples"] == 1100)
        assert "choose from 1, 2, 3" in cli("rollback", 9, "--state", linear, status=1).stderr
        cli("rollback", 1, "--state", linear)
        assert httpx.get(f"{daemon.url}/readyz").json()["version"] == slotstream.load(linear).version == 1
        assert daemon.metric("slotstream_held") == 1
        assert sum(part["examples"] for part in daemon.status()["waiting_offsets"]) > 250
        assert cli_json("resume", "--state", linear)["resumed"]
        daemon.wait_for(lambda: slotstream.load(linear).version >= 4)
    assert kinds(linear)[3:7] == ["rollback", "rollback", "resume", "incremental"]
    while cli_json("rollback", "--state", linear)["version"] >= 4:
        pass
    assert slotstream.load(linear).version == 1  # Not one of those that were left behind.


@pytest.mark.parametrize("running", [False, True], ids=["alone", "with a daemon"])
def test_forget_leaves_no_trace_and_a_replay_brings_nothing_back(linear, tmp_path, running):
    source = write_events(tmp_path / "events.jsonl", [*DEMO[800:850], SECRET, *DEMO[850:900]])
    source.write_bytes(source.read_bytes() + b'{"id": "s1", "text": "Zebulon again", "spans": 5}\n')
    cli("train", source, "--state", linear)
    assert holds_text(linear, "Zebulon")
    with started("consume", linear) if running else nullcontext() as daemon:
        assert (
            "1 examples and 1 rejections"
            in cli("forget", "s1", "--state", linear, input="n\n", status=1).stderr
        )
        assert cli_json("forget", "s1", "--state", linear, "--yes")["examples"] == 1
        assert not holds_text(linear, "Zebulon")
        if daemon:
            daemon.wait_for(lambda: not knows_secret(linear))
    if not running:
        assert knows_secret(linear)
        learn(linear, [])
    assert not knows_secret(linear)
    assert cli_json("train", source, "--state", linear)["examples"] == 900
    assert not holds_text(linear, "Zebulon")

    cli("rollback", 2, "--state", linear)
    assert knows_secret(linear)
    cli("resume", "--state", linear)
    learn(linear, [])
    assert not knows_secret(linear)


def test_forget_ends_a_retrain_that_has_read_the_example(linear):
    learn(linear, [SECRET])
    with started("consume", linear) as daemon:
        assert cli_json("retrain", "--state", linear)["outcome"] == "asked"
        os.kill(child := child_of(daemon), signal.SIGSTOP)
        cli("forget", "--text", SECRET.utterance.text, "--state", linear, input="y\n")
        assert has_ended(child)
        daemon.wait_for(lambda: not knows_secret(linear))


def test_a_deleted_event_is_scrubbed_from_the_files_of_a_running_daemon(linear, tmp_path):
    source = write_events(tmp_path / "events.jsonl", [SECRET, *DEMO[800:1100]])
    with started("consume", linear, "--from", source) as daemon:
        daemon.wait_for(lambda: daemon.status()["version"] > 1)
        write_events(source, [SECRET._replace(deleted=True)])
        daemon.wait_for(lambda: daemon.metric("slotstream_events_total", outcome="deleted"))
        daemon.wait_for(lambda: not holds_text(linear, "Zebulon"))


@pytest.mark.parametrize(
    ("choice", "count"),
    [
        (["--source", "test", "--offsets", "10..19"], 10),
        (["--source", "test", "--offsets", "95.."], 5),
        (["--source", "test", "--offsets", "7"], 1),
        (["--source", "test", "--until", date.today()], 100),
        (["--since", date.today() + timedelta(2)], 0),
        (["--since", "2001-01-01T10:00Z"], 900),
    ],
)
def test_forget_by_range(linear, choice, count):
    learn(linear, DEMO[800:900])
    assert cli_json("forget", *choice, "--state", linear, "-y")["examples"] == count
    learn(linear, [])
    assert cli_json("status", "--state", linear)["examples"] == 900 - count


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ([], "say what"),
        (["--offsets", "1..2"], "one --source"),
        (["--offsets", "9..2"], "past"),
        (["--since", "x"], "such as"),
    ],
)
def test_forget_refuses_to_guess(linear, choice, message):
    learn(linear, DEMO[800:801])
    assert message in cli("forget", *choice, "--state", linear, "-y", status=2).stderr


def test_rejections_are_listed_as_text_and_retried(linear, tmp_path):
    source = write_events(tmp_path / "events.jsonl", DEMO[:1])
    source.write_bytes(source.read_bytes() + b"\x1b[2J\xff\n")
    cli("train", source, "--state", linear)
    assert f"{source}:2: bad_utf8" in (shown := cli("rejections", "--state", linear).stdout)
    assert "\x1b" not in shown
    assert cli("rejections", "--state", linear, "--payloads").stdout_bytes == b"\x1b[2J\xff\n"
    assert cli_json("rejections", "--state", linear)["offset"] == 2
    assert cli_json("rejections", "--state", linear, "--retry")["outcomes"] == {"rejected": 1}


@pytest.mark.slow
def test_a_backup_of_a_busy_folder_opens_and_learns_on(linear, tmp_path):
    source, copy = write_events(tmp_path / "events.jsonl", DEMO[800:]), tmp_path / "copy"
    with started("consume", linear, "--from", source, "--batch", 10, "--max-batch", 10) as daemon:
        daemon.wait_for(lambda: daemon.status()["version"] > 3)
        cli("backup", copy, "--state", linear)
    assert cli_json("status", "--state", copy)["version"] == slotstream.load(copy).version > 3
    assert "exists" in cli("backup", copy, "--state", linear, status=1).stderr
    with started("consume", copy, "--from", source, "--until-idle") as daemon:
        assert daemon.process.wait(60) == 0
    assert daemon.status()["examples"] == len(DEMO)
