"""Read-only folders, a user with no home, and what the state folder's disk has to hold."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from consumer.store import requests, scrubber
from consumer.store.database import open_for_asking, open_for_writing
from consumer.store.examples import Examples
from consumer.store.scrubber import Scrubber, schedule_scrub
from slotstream.checkpoints import Checkpoints
from slotstream.taggers import Recipe
from tests.support.helpers import DEMO, ROOT, need, wait_for
from tests.support.loop import Loop, learn


def as_a_user(*arguments, status=0, **options):
    """Run Python so that file modes bind, even for root."""
    prefix = []
    if os.geteuid() == 0:
        need("setpriv")
        prefix = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    result = subprocess.run([*prefix, sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    return result


def command(*arguments, **options):
    return as_a_user("-m", "slotstream", *arguments, **options)


@pytest.fixture
def read_only(tmp_path):
    def make(folder):
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        return folder

    yield make
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


@pytest.mark.slow
def test_with_no_writable_home_or_installation_code_is_cached_in_a_private_folder(
    linear, tmp_path, read_only
):
    for package in ("slotstream", "policy", "consumer", "producer"):
        shutil.copytree(
            ROOT / package, tmp_path / "opt" / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    installed = read_only(tmp_path / "opt")
    (temporary := tmp_path / "tmp").mkdir()
    where = {
        "HOME": installed / "home",
        "PYTHONPATH": installed,
        "TMPDIR": temporary,
        "PATH": os.environ["PATH"],
    }
    options = {"env": where, "cwd": installed}
    assert "[Oslo](city)" in command("query", "Oslo weather", "--state", linear, **options).stdout
    (cache,) = temporary.iterdir()
    assert cache.stat().st_mode & 0o077 == 0 and list(cache.rglob("*.nbi"))
    as_a_user("-c", f"import slotstream; slotstream.load({str(linear)!r}).tag(['hi'])", **options)

    cache.chmod(0o777)  # Anyone could have put code there.
    script = "import os, slotstream.taggers.crf; print(os.environ['XDG_CACHE_HOME'])"
    assert Path(as_a_user("-c", script, **options).stdout.strip()) != cache
    script = "import tempfile; tempfile.tempdir = '.'; import slotstream.taggers.crf"  # Nowhere at all.
    as_a_user("-c", script, **options)


@pytest.mark.slow
def test_a_backup_goes_into_an_empty_folder_and_is_read_and_restored_from_read_only_storage(
    linear, tmp_path, read_only
):
    (backup := tmp_path / "disk/why? 100%").mkdir(parents=True)
    backup.parent.chmod(0o555)
    command("backup", backup, "--state", linear)
    assert sorted(each.name for each in backup.iterdir()) == ["checkpoints", "store.sqlite"]
    read_only(backup)
    assert json.loads(command("status", "--json", "--state", backup).stdout)["examples"] == 800
    assert command("export", "--state", backup).stdout.count("\n") == 800
    assert "is read-only" in command("retrain", "--state", backup, status=1).stderr
    command("backup", tmp_path / "restored", "--state", backup)
    command("retrain", "--state", tmp_path / "restored")


def test_a_command_never_writes_to_the_store_of_a_daemon(linear):
    """Two writers could meet a race in SQLite's log."""
    answers = []

    def ask():
        def in_use():
            with open_for_writing(linear):
                pass

        with open_for_asking(linear) as store:
            answers.append(requests.ask(store, {"do": "report"}, in_use, print))

    with open_for_writing(linear) as store:
        before = store.value("PRAGMA data_version")  # Only another connection's commit changes it.
        (asking := threading.Thread(target=ask)).start()
        wait_for(lambda: requests.answer_all(store, lambda request: request) or answers)
        asking.join()
        assert (answers, store.value("PRAGMA data_version")) == ([{"do": "report"}], before)
    assert not list(linear.glob("*request*"))


@pytest.mark.parametrize("step", ["os.fchmod", "fcntl.flock", "requests._write_line", "requests._line_at"])
def test_a_command_that_is_killed_at_any_step_leaves_no_file_for_long(store, step):
    script = f"""
import fcntl, os, pathlib, signal, sys
from consumer.store import database, requests
{step} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
with database.open_for_asking(pathlib.Path(sys.argv[1])) as store:
    requests.ask(store, {{"do": "report"}}, print, print)
"""
    assert subprocess.run([sys.executable, "-c", script, store.state]).returncode == -signal.SIGKILL
    assert requests.are_waiting(store)
    requests.answer_all(store, pytest.fail)
    assert not list(store.state.glob("*request*"))


def test_a_command_whose_draft_is_swept_away_is_still_answered(store, monkeypatch):
    def answer():
        requests.answer_all(store, lambda request: request)

    def answer_first(*arguments):
        monkeypatch.undo()
        answer()
        assert not requests.are_waiting(store)
        os.fchmod(*arguments)

    monkeypatch.setattr(os, "fchmod", answer_first)
    assert requests.ask(store, {"do": "report"}, answer, print) == {"do": "report"}


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_a_scrub_makes_its_copy_on_the_state_folders_disk(store):
    store.execute("PRAGMA cache_size = 10")  # So that a small store's copy goes to a file.
    store.execute("CREATE TABLE filling AS SELECT randomblob(3000) FROM json_each(?)", [str([0] * 2000)])
    copies = set()

    def look():
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                copies.update(each.parent for each in [descriptor.readlink()] if "etilqs" in each.name)

    schedule_scrub(store)
    store.connection.set_progress_handler(look, 500)
    assert Scrubber(store).scrub()
    assert copies == {store.state.resolve()}


def test_a_stream_of_deletions_rewrites_the_store_only_so_often(store, monkeypatch):
    store.execute("CREATE TABLE filling AS SELECT randomblob(5000000)")
    now, statements, cleaner = time.monotonic(), [], Scrubber(store)
    store.connection.set_trace_callback(statements.append)
    for minute in range(180):
        monkeypatch.setattr(scrubber, "time", type("Clock", (), {"monotonic": lambda m=minute: now + 60 * m}))
        schedule_scrub(store)
        cleaner.scrub_if_rested()
    assert 20 < statements.count("VACUUM") < 32  # Of 5 MB, at 10 kB a second, with an hour's slack.


def test_the_log_of_changes_keeps_no_deleted_example_and_keeps_its_end(linear):
    loop = Loop(linear)
    with loop.stack:
        loop.start().send([event._replace(deleted=True) for event in DEMO[:100]])
        examples = Examples(loop.store)
        end, learned = examples.position, examples.changed(0, examples.position)
        loop.learner.scrubber.scrub()
        assert loop.store.value("SELECT count(*) FROM changes") == len(learned) + 1
        assert (examples.position, examples.changed(0, end)) == (end, learned)


def test_an_encoder_goes_with_the_last_checkpoint_that_needs_it(linear):
    checkpoints, needed, unused = Checkpoints(linear), Recipe(encoder="needed"), Recipe(encoder="unused")
    for recipe in (needed, unused):
        recipe.encoder_folder(linear).mkdir(parents=True)
    learn(linear, DEMO[800:900])
    assert not list(linear.glob("encoders/*"))

    needed.encoder_folder(linear).mkdir()
    old = checkpoints.read(1)
    checkpoints.save(1, old._replace(snapshot=old.snapshot._replace(recipe=needed)))
    checkpoints.prune_encoders(in_use=replace(needed, encoder="another"))
    assert needed.encoder_folder(linear).exists()
    checkpoints.path(1).unlink()
    checkpoints.prune_encoders(in_use=needed)
    assert needed.encoder_folder(linear).exists()
    checkpoints.prune_encoders(in_use=unused)
    assert not needed.encoder_folder(linear).exists()
