"""The daemon as a real process, following a file."""

import os
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import httpx
import pytest

import slotstream
from consumer.retrain.job import Failed, Job
from consumer.retrain.process import SubprocessRetrainer
from slotstream.taggers import Recipe
from tests.support.helpers import (
    COMMAND,
    DEMO,
    child_of,
    cli,
    cli_json,
    f1_on,
    has_ended,
    started,
    wait_for,
    write_events,
)

pytestmark = pytest.mark.slow


def test_thirty_examples_from_nothing_with_a_bad_line_and_no_final_newline(tmp_path):
    events = write_events(tmp_path / "events.jsonl", DEMO[:30])
    events.write_bytes(b"secret words\n" + events.read_bytes().rstrip())
    with started("consume", tmp_path / "state", "--from", events, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    status = daemon.status()
    assert (status["examples"], status["rejected"], status["reservoir_f1"]) == (30, 1, None)
    assert +Counter(status["decisions"]) == {"incremental": 1, "retrain": 1, "swap": 1}
    assert f"Rejected {events}:1: Invalid JSON" in daemon.log.read_text()
    assert "secret" not in daemon.log.read_text()
    assert daemon.log.read_text().endswith(" Stopped\n")
    assert f1_on(slotstream.load(daemon.state), DEMO[:30]) > 98


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stop_during_a_retrain_leaves_no_orphan_and_a_restart_resumes(state, stop):
    inbox = write_events(state / "inbox.jsonl", DEMO[800:1000])
    with started("consume", state, "--growth", 1.1) as daemon:
        child = child_of(daemon)
        if stop != signal.SIGKILL:
            os.kill(child, signal.SIGSTOP)  # So that it is still there at the stop.
        write_events(inbox, DEMO[1000:1100])
        daemon.wait_for(lambda: daemon.metric("slotstream_events_total") == 300)
        daemon.process.send_signal(stop)
        assert daemon.process.wait(60) == (-stop if stop == signal.SIGKILL else 0)
    assert "Traceback" not in daemon.log.read_text()
    wait_for(lambda: has_ended(child), 10)
    write_events(inbox, DEMO[1100:1150])
    with started("consume", state) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 1150)
        assert daemon.wait_for(lambda: daemon.metric("slotstream_events_total")) == 50


def test_sigterm_stops_a_daemon_that_is_blocked_and_nothing_is_lost(linear):
    """It waits a minute for SQLite's lock, and meanwhile runs no Python."""
    with (
        started("consume", linear, "--stuck-after", 2) as daemon,
        closing(sqlite3.connect(linear / "store.sqlite")) as blocker,
    ):
        blocker.execute("BEGIN IMMEDIATE")
        write_events(linear / "inbox.jsonl", DEMO[800:900])
        daemon.wait_for(lambda: "on one batch" in httpx.get(f"{daemon.url}/healthz").text)
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
    assert "before the work in hand was done" in daemon.log.read_text()
    with started("consume", linear, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    assert daemon.status()["examples"] == 900


@pytest.mark.parametrize("ending", ["a command", signal.SIGTERM, signal.SIGKILL])
def test_an_open_batch_counts_as_lag_and_is_never_lost(linear, ending):
    with started("consume", linear, "--batch-wait", 3600) as daemon:
        write_events(linear / "inbox.jsonl", DEMO[800:810])
        daemon.wait_for(lambda: daemon.metric("slotstream_lag_events") == 10)
        assert daemon.status()["examples"] == 800
        if ending == "a command":
            cli_json("resume", "--state", linear)
        else:
            daemon.process.send_signal(ending)
            daemon.process.wait(30)
    assert daemon.status()["examples"] == (800 if ending == signal.SIGKILL else 810)
    with started("consume", linear, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    assert daemon.status()["examples"] == 810


def test_a_killed_retrain_leaves_the_old_model_serving_and_backs_off(state):
    inbox = write_events(state / "inbox.jsonl", DEMO[800:900])
    with started("consume", state, "--growth", 1.1) as daemon:
        os.kill(child_of(daemon), signal.SIGKILL)
        daemon.wait_for(lambda: daemon.metric("slotstream_decisions_total", kind="discard", reason="failed"))
        write_events(inbox, DEMO[900:1000])
        daemon.wait_for(lambda: daemon.metric("slotstream_served_version") >= 3)
        assert daemon.metric("slotstream_decisions_total", kind="retrain") == 1
        second = subprocess.run([COMMAND, "consume", "--state", state], capture_output=True, text=True)
    assert second.returncode == 1
    assert "another slotstream process" in second.stderr
    assert "killed by signal 9" in cli("history", "--state", state).stdout


def test_a_retrain_that_hangs_is_ended(state):
    retrainer = SubprocessRetrainer(state, silence_limit=0.5)
    retrainer.start(Job(state, Recipe(), 0, None), untrained=None)
    child = retrainer.child.process
    child.send_signal(signal.SIGSTOP)
    outcome = wait_for(retrainer.collect)
    assert isinstance(outcome, Failed)
    assert "no progress" in outcome.error
    assert child.returncode == -signal.SIGKILL


def test_another_tagger_keeps_the_data_and_the_folder_then_keeps_that_tagger(state):
    write_events(state / "inbox.jsonl", DEMO[800:900])
    with started("consume", state, "--tagger", "linear", "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    assert [daemon.status()[key] for key in ("tagger", "encoder", "examples")] == ["linear", None, 900]

    write_events(state / "inbox.jsonl", DEMO[900:1000])
    arguments = ["consume", "--state", str(state), "--until-idle", "--port", "0"]
    script = f"from slotstream.cli import main; main({arguments}, standalone_mode=False)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"], text=True
    )
    assert "torch" not in loaded.split()
    assert f1_on(slotstream.load(state), DEMO[1000:1200]) > 90
    assert daemon.status()["examples"] == 1000
