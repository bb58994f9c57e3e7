"""State folders written by each released format open whole, and go on learning.

Each archive holds the result of `train` on the demo's first 300 events and one bad line, without
`encoders/`, and the answers that it gave then. `2-edited` is 400 events with ids and two bad lines, then five
corrections and three deletions, 20 more events under the first file's name, and a `forget` whose retrain is
still due. Never write one again: add one for each new format.
"""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import slotstream
from consumer.store.database import open_for_reading
from slotstream.taggers import Recipe
from tests.support.helpers import DEMO, cli, cli_json, started, write_events

ARCHIVES = Path(__file__).with_name("formats")


def opened(name, folder):
    """After checking that it answers as it did."""
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    check_answers(folder / "state")
    return folder / "state"


def check_answers(state):
    answers = json.loads(state.with_name("answers.json").read_bytes())
    for prediction, then in zip(slotstream.load(state).tag(answers), answers.values(), strict=True):
        assert [[span.start, span.end, span.label] for span in prediction.spans] == then["spans"]
        assert prediction.intent == then["intent"]


def format_of(state):
    with open_for_reading(state) as store:
        return store.value("PRAGMA user_version")


@pytest.mark.parametrize("name", ["2-rnn", "2-linear"])
@pytest.mark.slow
def test_a_released_format_opens(name, tmp_path):
    state = opened(name, tmp_path)
    status = cli_json("status", "--state", state)
    assert (status["version"], status["examples"], status["rejected"]) == (1, 300, 1)
    assert "swap" in cli("history", "--state", state).stdout

    write_events(state / "inbox.jsonl", DEMO[250:350])
    with started("consume", state, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    assert (daemon.status()["examples"], daemon.status()["encoder_layers"]) == (
        350,
        3 if "rnn" in name else None,
    )
    assert not slotstream.load(state).tagger.recipe.is_first_edition  # The first start retrained it.
    assert cli_json("rollback", 1, "--state", state)["version"] == 1
    check_answers(state)
    assert (
        cli_json("forget", "--offsets", 301, "--source", "events.jsonl", "-y", "--state", state)["rejections"]
        == 1
    )


@pytest.mark.slow
def test_an_upgrade_without_the_hub_retrains_on_the_encoder_that_it_has(tmp_path, monkeypatch):
    state = opened("2-rnn", tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    with started("consume", state, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    recipe = slotstream.load(state).tagger.recipe
    assert (recipe.encoder_layers, recipe.is_first_edition) == (1, False)


def test_format_2_is_read_and_backed_up_without_being_changed(tmp_path):
    state = opened("2-edited", tmp_path)
    assert cli("export", "--state", state).stdout_bytes == (tmp_path / "export.jsonl").read_bytes()
    assert cli_json("labels", "--state", state)["intents"]["other"]["examples"] == 5
    assert cli_json("examples", "e0", "--state", state)["intent"] == "other"
    cli("backup", tmp_path / "copy", "--state", state)
    assert format_of(state) == format_of(tmp_path / "copy") == 2


def test_format_2_keeps_its_corrections_deletions_rejections_and_settings(tmp_path):
    state = opened("2-edited", tmp_path)
    assert cli_json("retrain", "--state", state)["outcome"] == "swap"
    assert cli_json("history", "--last", 1, "--state", state)["reason"] == "requested"
    assert cli("export", "--state", state).stdout_bytes == (tmp_path / "export.jsonl").read_bytes()
    assert {each.intent for each in slotstream.load(state).tag(e.utterance.text for e in DEMO[:5])} == {
        "other"
    }
    again = write_events(tmp_path / "again.jsonl", [e._replace(id=f"e{n}") for n, e in enumerate(DEMO[:10])])
    os.utime(again, (0, 1_000_000_000))
    status = cli_json("train", again, "--state", state)
    assert [status[name] for name in ("examples", "stale", "rejected", "epsilon")] == [416, 9, 2, 3]
    os.utime(again, (0, 4_000_000_000))  # Now only what `forget` removed stays out.
    status = cli_json("train", again, "--state", state)
    assert (status["examples"], status["stale"]) == (419, 10)
    assert cli_json("forget", "--text", "call Zebulon", "-y", "--state", state)["rejections"] == 1
    rotated = "--source", "events.jsonl", "--offsets", "11.."
    assert cli_json("forget", *rotated, "-y", "--state", state)["examples"] == 10


def test_a_migration_that_fails_changes_nothing(tmp_path):
    state = opened("2-edited", tmp_path)
    with closing(sqlite3.connect(state / "store.sqlite")) as connection:
        connection.execute("CREATE TABLE sources (in_the_way)")
        before = list(connection.iterdump())
        assert "sources already exists" in cli("retrain", "--state", state, status=1).stderr
        assert list(connection.iterdump()) == before


@pytest.mark.parametrize(("layers", "name"), [(2, "2fc333f981014c96"), (1, "2fc333f981014c96-1")])
def test_an_encoder_keeps_the_folder_that_the_release_gave_it(layers, name):
    assert Recipe(encoder_layers=layers).encoder_folder(Path()) == Path("encoders", name)


def test_list_values_and_patterns_are_counted_and_exported(linear, tmp_path):
    sent = '{"slot":"city","value":"Oslo","synonyms":["OSL"]}\n{"slot":"code","pattern":"[A-Z]+"}\n'
    (tmp_path / "lists.jsonl").write_text(sent)
    cli("train", tmp_path / "lists.jsonl", "--state", linear)
    assert "List values: 1. Patterns: 1." in cli("labels", "--state", linear).stdout
    assert cli("export", "--state", linear).stdout.endswith(sent)
