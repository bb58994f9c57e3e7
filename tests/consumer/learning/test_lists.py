"""Lists in the learner: served at once, guarded, rolled back, erased, and carried with the model."""

import random
import shutil

import pytest

from consumer.replicas.location import Location
from consumer.replicas.mirror import Mirror
from consumer.replicas.uploader import Uploader, remember
from consumer.status import read_status
from consumer.store.selection import Selection
from slotstream.entries import Entry
from slotstream.events import Event
from slotstream.lists import catalogue
from slotstream.model import Model
from slotstream.utterance import Utterance
from tests.support.helpers import DEMO, cli, cli_json, holds_text, marked
from tests.support.loop import Loop


def listed(slot, text, *synonyms, is_pattern=False, **more):
    return Event(Utterance(""), entry=Entry(slot, text, is_pattern, synonyms), **more)


QUAY, HARMFUL = listed("destination", "Vexmoor Quay", "vxq"), listed("word", r"\w+ \w+ \w+", is_pattern=True)


@pytest.fixture
def state(trained_linear, tmp_path):
    return shutil.copytree(trained_linear, tmp_path / "state")


@pytest.fixture
def loop(state):
    loop = Loop(state)
    with loop.stack:
        yield loop.start()


def answer(model, typed="vxq"):
    model = model if isinstance(model, Model) else Model.served_by(model)
    (found,) = model.tag([f"what about {typed} then"])
    return next(((span.label, span.canonical) for span in found.spans if span.value == typed), (None, None))


def test_a_value_is_served_with_no_learning_and_follows_a_rollback(loop, state):
    before = loop.learner.model.version
    loop.send([QUAY])
    assert [(each.reason, each.version) for each in loop.entries] == [("lists", before + 1)]
    assert answer(state) == answer(loop.learner.model) == ("destination", "Vexmoor Quay")
    loop.learner.roll_back(before)
    loop.start().send([listed("destination", "Ulthar")])
    assert answer(state)[1] is None
    loop.learner.resume()
    assert (answer(state)[1], answer(state, "ulthar")[1]) == ("Vexmoor Quay", "Ulthar")


def test_lists_outlive_learning_retraining_and_renaming(loop, state):
    loop.send([QUAY, listed("film", "Solaris"), *DEMO[800:900]])
    loop.learner.train()
    loop.settle()
    loop.learner.curator.rename("slot", "destination", "goal")
    loop.learner.curator.rename("slot", "film", "title")
    assert (answer(state), answer(state, "solaris")) == (("goal", "Vexmoor Quay"), ("title", "Solaris"))
    loop.learner.curator.undo_rename(1)
    assert answer(state, "solaris") == ("film", "Solaris")


@pytest.mark.parametrize("how", ["forget", "delete", "forget while held"])
def test_a_removed_value_leaves_every_file(loop, state, how):
    loop.send([QUAY, *(listed("destination", f"Stop {n}") for n in range(50))])
    had_it = loop.learner.model.version
    if how == "forget while held":
        loop.learner.roll_back(had_it)
    if how == "delete":
        loop.send([QUAY._replace(deleted=True)])
    else:
        loop.learner.curator.forget(Selection(texts=["Vexmoor Quay"]))
    assert loop.learner.scrubber.scrub()
    assert not holds_text(state, "Vexmoor")
    assert answer(state)[1] is answer(Model.kept_by(state, had_it))[1] is None
    assert answer(state, "stop 7")[1] == "Stop 7"


def test_an_examples_canonical_is_a_synonym_until_the_example_goes(loop, state):
    taught = marked("a ticket to [Bergen](destination) please")._replace(canonicals=((12, "NO-BGO"),))
    loop.send([taught])
    (found,) = Model.served_by(state).tag(["a ticket from Oslo to bergen"])
    assert [span.canonical for span in found.spans] == [None, "NO-BGO"]
    loop.send([Event(Utterance(taught.text), deleted=True)])
    loop.learner.scrubber.scrub()
    assert not holds_text(state, "NO-BGO")


@pytest.mark.parametrize("verb", ["--accept", "--discard"])
def test_a_harmful_entry_is_held_back_alone_until_it_is_settled(loop, state, verb):
    f1 = read_status(state)["reservoir_f1"]
    loop.send([HARMFUL, QUAY])
    assert "slotstream lists --held" in loop.entries[0].explanation
    assert (read_status(state)["reservoir_f1"], answer(state)[1]) == (f1, "Vexmoor Quay")
    loop.start().send([listed("destination", "Ulthar"), *DEMO[800:900]])
    assert (loop.entries[-1].published, answer(state, "ulthar")[1]) == (True, "Ulthar")
    loop.stack.close()
    assert "1 are held back" in cli("status", "--state", state).stdout
    assert r"word: /\w+ \w+ \w+/" in cli("lists", "--held", "--state", state).stdout
    assert cli_json("lists", verb, "--yes", "--state", state)["entries"] == 1
    status = read_status(state)
    assert (status["held_entries"], status["patterns"]) == (0, verb == "--accept")
    assert (status["reservoir_f1"] < f1 - 5) == (verb == "--accept")
    loop.start().send(DEMO[900:920])
    assert loop.entries[-1].published


def test_any_story_of_changes_serves_what_is_stored_from_a_few_files(loop, state, monkeypatch):
    monkeypatch.setattr(catalogue, "_LARGEST", 16)
    rng, expected = random.Random(0), {}
    for step in range(25):
        for n in rng.sample(range(40), rng.choice([1, 1, 3, 20])):
            expected[n] = rng.choice([None, f"code {step} {n}", f"code {step} {n}"])
            loop.receive([listed("stop", f"Stop {n}", expected[n] or "none", deleted=not expected[n])])
        loop.settle()
        model = Model.served_by(state)
        for n, synonym in expected.items():
            found = model.tagger.listing.sources([f"stop {n}", *(f"code {at} {n}" for at in range(step + 1))])
            assert [each[0] for each in found] == ([0, 1 + int(synonym.split()[1])] if synonym else [])
    assert len(list(state.glob("lists/*.values"))) < 20


def test_one_update_writes_little(loop, state):
    loop.send([listed("stop", f"Stop {n}") for n in range(100)])
    before = {path: path.stat().st_mtime_ns for path in state.glob("lists/*")}
    loop.send([QUAY])
    (written,) = (
        path for path in state.glob("lists/*.values") if path.stat().st_mtime_ns != before.get(path)
    )
    assert written.read_bytes() == b"Vexmoor Quay"


def test_a_damaged_file_is_made_again(loop, state):
    loop.send([QUAY])
    next(state.glob("lists/*.values")).write_bytes(b"Vexmoor Quaz")
    assert answer(state)[1] is None
    loop.start().settle()
    assert answer(state)[1] == "Vexmoor Quay"


def test_exports_backups_and_replicas_have_the_lists(loop, state, tmp_path):
    remember(loop.store, location := Location(str(tmp_path / "shared")))
    (tmp_path / "replica").mkdir()
    uploader, mirror = Uploader(state, location), Mirror(location, tmp_path / "replica")
    loop.send([QUAY, *(listed("stop", f"Stop {n}") for n in range(9))])
    uploader.upload()
    cli("export", "--model", tmp_path / "model", "--state", state)
    cli("backup", tmp_path / "backup", "--state", state)
    for copy in (replica := mirror.latest(None)), tmp_path / "model", tmp_path / "backup":
        assert answer(copy) == ("destination", "Vexmoor Quay")
    loop.send([QUAY._replace(deleted=True)])
    uploader.upload()
    assert answer(mirror.latest(replica))[1] is None
    assert not any(holds_text(tmp_path / each, "Vexmoor") for each in ("shared", "replica"))


def test_train_takes_a_list_alone_and_does_not_retrain(state, tmp_path):
    (file := tmp_path / "stops.csv").write_text('value;synonyms\n"Quay; Vexmoor";vxq;\nUlthar\n')
    swaps = read_status(state)["decisions"]["swap"]
    assert cli_json("train", "--list", f"destination={file}", "--state", state)["decisions"]["swap"] == swaps
    assert answer(state) == ("destination", "Quay; Vexmoor")
    counts = {"values": 2, "synonyms": 1, "patterns": 0, "held": 0}
    assert cli_json("lists", "--state", state) == {"destination": counts}
    assert "destination: Quay; Vexmoor = vxq" in cli("lists", "destination", "--state", state).stdout


def test_patterns_past_the_limit_are_rejected(loop):
    loop.receive([listed("code", f"Q{n}Z", is_pattern=True) for n in range(201)])
    assert read_status(loop.state)["rejected_by_code"] == {"too_large": 1}
