"""State folders written by each released format open whole, and go on learning.

Each archive holds the result of `train` on the demo's first 300 events and one bad line, without
`encoders/`, and the answers that it gave then. Never write one again: add one for each new format.
"""

import json
import tarfile
from pathlib import Path

import pytest

import slotstream
from tests.support.helpers import DEMO, cli, cli_json, started, write_events

ARCHIVES = Path(__file__).with_name("formats")


@pytest.mark.parametrize("name", ["2-rnn", "2-linear"])
def test_a_released_format_opens(name, tmp_path):
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    state, answers = tmp_path / "state", json.loads((tmp_path / "answers.json").read_bytes())
    status = cli_json("status", "--state", state)
    assert (status["version"], status["examples"], status["rejected"]) == (1, 300, 1)
    assert "swap" in cli("history", "--state", state).stdout
    for prediction, then in zip(slotstream.load(state).tag(answers), answers.values(), strict=True):
        assert [[span.start, span.end, span.label] for span in prediction.spans] == then["spans"]
        assert prediction.intent == then["intent"]

    write_events(state / "inbox.jsonl", DEMO[250:350])
    with started("consume", state, "--until-idle") as daemon:
        assert daemon.process.wait(120) == 0
    assert (daemon.status()["version"], daemon.status()["examples"]) == (2, 350)
    assert cli_json("rollback", "--state", state)["version"] == 1
    assert (
        cli_json("forget", "--offsets", 301, "--source", "events.jsonl", "-y", "--state", state)["rejections"]
        == 1
    )
