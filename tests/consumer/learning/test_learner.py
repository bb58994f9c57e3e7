"""The whole method on a real tagger and store, with retrains inline."""

import random

import numpy as np
import pytest

import slotstream
from consumer.status import read_status
from consumer.store import history, suspects
from consumer.store.examples import Examples
from consumer.store.records import RESERVOIR, KafkaCursor, kafka_cursor
from consumer.store.reservoir import StoredReservoir
from consumer.store.selection import Selection
from policy.settings import Settings
from slotstream.checkpoints import Checkpoints, Pointer
from slotstream.events import Event
from slotstream.scoring import is_right
from slotstream.taggers.neural.rnn.tagger import RnnTagger
from slotstream.taggers.neural.trainer import Trainer
from slotstream.utterance import text_key
from tests.support.helpers import DEMO, f1_on, marked, relabelled, rows
from tests.support.loop import Loop

TEST = DEMO[1100:1200]
OLD_DOMAINS = [
    e for e in DEMO[800:1100] + DEMO[1200:] if e.utterance.intent not in ("play_music", "set_volume")
]


@pytest.fixture
def loop(state):
    loop = Loop(state)
    with loop.stack:
        yield loop


@pytest.mark.slow
def test_a_new_domain_is_learned_without_forgetting_or_training_on_the_reservoir(loop, monkeypatch):
    learned, learn = set(), RnnTagger.learn

    def spying(tagger, examples):
        keys = {text_key(example.text) for example in examples}
        assert not keys & set(RESERVOIR.read(loop.store).items)
        learned.update(keys)
        learn(tagger, examples)

    monkeypatch.setattr(RnnTagger, "learn", spying)
    music = [event for event in DEMO if event.utterance.intent == "play_music"]
    loop.start(reservoir=60).send(music[:300])
    model = slotstream.load(loop.state)
    assert f1_on(model, music[300:]) > 85
    assert f1_on(model, TEST) > 95
    assert not loop.retrains()
    assert {text_key(event.utterance.text) for event in music[:300]} <= learned | set(
        RESERVOIR.read(loop.store).items
    )


def test_a_few_examples_of_a_new_slot_are_enough(loop):
    loop.start().send(
        [Event(marked(f"where is parcel [{n}](parcel)", "track")) for n in (4410, 82, 917, 3005, 661)]
    )
    (found,) = slotstream.load(loop.state).tag(["where is parcel 5523"])
    assert ([(span.value, span.label) for span in found.spans], found.intent) == (
        [("5523", "parcel")],
        "track",
    )


def test_what_was_stored_but_not_learned_is_learned_after_a_restart(loop):
    loop.start().receive(DEMO[800:900])
    loop.start().settle()
    assert [entry.offsets[0]["last"] >= 95 for entry in loop.entries] == [True]
    assert Checkpoints(loop.state).read_served()[1].position == loop.store.value(
        "SELECT max(position) FROM changes"
    )


def test_a_crash_before_readers_are_pointed_is_mended_by_a_restart(loop):
    loop.start().send(DEMO[800:900])
    Checkpoints(loop.state).serve(Pointer(1, []))
    loop.start()
    assert Checkpoints(loop.state).pointer().version == read_status(loop.state)["version"] == 2


@pytest.mark.slow
def test_a_bad_burst_is_refused_named_and_recovered_from(loop):
    # Enough for a reservoir of about 150. One of 60 can miss a loss of three points.
    loop.start().receive(DEMO[800:1100] + DEMO[1200:1800])
    loop.settle()
    before, first = f1_on(loop.learner.model, TEST), loop.sent
    slots = sorted({span.label for event in DEMO for span in event.utterance.spans})
    shifted = dict(zip(slots, slots[1:] + slots[:1], strict=True))
    for start in range(1800, 2200, 100):
        loop.send(relabelled(DEMO[start : start + 100], shifted.get))
        assert f1_on(loop.learner.model, TEST) >= before - 2
    held = [each.revision.offset for each in suspects.read(loop.store)]
    assert min(held) == first
    assert len(held) >= 360
    loop.send(DEMO[2200:])
    assert loop.entries[-1].published
    assert f1_on(loop.learner.model, TEST) >= before - 2
    assert all(entry.f1 >= entry.anchor_f1 - 2 for entry in loop.entries if entry.published)


@pytest.mark.slow
def test_the_version_from_before_a_burst_is_kept_and_forgetting_the_burst_clears_live_f1(loop):
    loop.start("never").send(DEMO[800:1100])
    good, first = loop.learner.model.version, loop.sent
    for start in range(300, 700, 40):
        loop.send(relabelled(OLD_DOMAINS[start : start + 40], str.upper))
    status = read_status(loop.state)
    assert status["before_live_fell"] == good in status["kept_versions"]
    assert status["live_f1"] < 90
    loop.learner.roll_back(status["version"])
    assert read_status(loop.state)["kept_versions"] == status["kept_versions"]
    loop.learner.curator.forget(Selection(first_offset=first))
    assert read_status(loop.state)["live_f1"] is None
    loop.learner.resume()
    loop.settle()
    assert read_status(loop.state)["live_f1"] is None


@pytest.mark.slow
def test_a_recency_limit_lets_a_label_change_its_meaning(loop):
    def rename(label):
        return "when" if label in ("day", "time") else label

    changed = relabelled(OLD_DOMAINS, rename)
    loop.start().send(changed[:100])
    assert loop.entries[0].live_f1 < loop.entries[0].reference_f1 - 20
    loop.send(changed[100:400])
    loop.start(recent=400).settle()
    assert loop.retrains()[-1] == "requested"
    loop.send(changed[400:600])
    assert f1_on(loop.learner.model, relabelled(TEST, rename)) > 93
    assert read_status(loop.state)["reservoir_f1"] > 90


@pytest.mark.parametrize("labels", ["random", "none"])
@pytest.mark.slow
def test_a_stream_with_nothing_to_learn_causes_no_storm_and_no_nan(tmp_path, labels):
    chance = random.Random(0)
    noise = relabelled(DEMO[:1500], lambda _: chance.choice("abcdefgh"))
    loop = Loop(tmp_path)
    with loop.stack:
        loop.start().send(noise if labels == "random" else [Event(u._replace(spans=())) for u, *_ in noise])
    assert len(loop.retrains()) <= 3
    assert not {entry.reason for entry in loop.entries} & {"not_finite", "failed"}
    assert all(np.isfinite(array).all() for array in loop.learner.model.tagger.snapshot().arrays.values())
    assert (read_status(tmp_path)["reservoir_f1"] is None) == (labels == "none")


def test_an_update_that_breaks_the_weights_is_undone(loop, monkeypatch):
    loop.start()
    with monkeypatch.context() as patch:
        descend = Trainer.descend
        patch.setattr(Trainer, "descend", lambda trainer, loss, _: descend(trainer, loss, float("inf")))
        loop.send(DEMO[800:830])
    loop.send(DEMO[830:900])
    assert [(entry.reason, entry.version) for entry in loop.entries] == [
        ("not_finite", 1),
        ("within_epsilon", 2),
    ]
    assert f1_on(slotstream.load(loop.state), TEST) > 95


def test_old_checkpoints_are_pruned_and_a_loaded_model_can_follow(loop):
    model = slotstream.load(loop.state)
    loop.start(batch=5)
    for event in DEMO[800:815]:
        loop.send([event])
    assert len(list(loop.state.glob("checkpoints/*.safetensors"))) <= 8
    assert model.tag(["hello"])[0].version == 1
    assert model.latest().tag(["hello"])[0].version == history.read(loop.store)[-1].version > 10
    assert loop.start().learner.model  # The anchor is still there.


@pytest.mark.parametrize("tagger", ["rnn", "linear"])
@pytest.mark.slow
def test_a_correction_is_learned_against_its_neighbours_and_outlives_a_retrain(request, tagger):
    loop = Loop(request.getfixturevalue("state" if tagger == "rnn" else tagger))
    old = next(event for event in DEMO if event.utterance.intent == "book_train")
    (corrected,) = relabelled(
        [old], {"origin": "destination", "destination": "origin", "day": "time", "time": "day"}.get
    )
    corrected = Event(
        corrected.utterance._replace(spans=tuple(s for s in corrected.utterance.spans if s.label))
    )
    with loop.stack:
        loop.start(epsilon=5)
        for step in (lambda: loop.send([corrected]), lambda: loop.send(DEMO[800:1000]), loop.learner.train):
            step()
            loop.settle()
            assert is_right(corrected.utterance, *slotstream.load(loop.state).tag([old.utterance.text]))
        assert f1_on(loop.learner.model, TEST) > 90


def test_corrections_that_would_breach_epsilon_hold_nothing_back(state):
    loop = Loop(state)
    with loop.stack:
        held = StoredReservoir(loop.start("never", epsilon=0.3).store, Settings()).examples().values()
        twins = [Event(u._replace(text=u.text + " ok"), holdout=False) for u in held if len(u.spans) > 1][:2]
        loop.send(twins)
        loop.send([Event(u._replace(spans=())) for u, *_ in twins])
        loop.send(DEMO[800:1100])
    assert loop.entries[-1].published
    assert all(entry.f1 >= entry.anchor_f1 - 0.3 for entry in loop.entries if entry.published)


def test_a_deleted_text_leaves_the_feature_cache_and_rehearsal(loop):
    secret = Event(marked("call [Zebulon](name)"), "a")
    loop.start().send([secret, *DEMO[800:830]])
    cache = loop.learner.model.tagger._features._recent
    assert secret.utterance.text in cache
    loop.send([secret._replace(deleted=True), *DEMO[830:900]])
    assert secret.utterance.text not in cache


def test_labels_that_come_and_go_cannot_outgrow_the_model(linear, monkeypatch):
    monkeypatch.setattr("slotstream.taggers.labels.MOST_OF_A_KIND", 40)
    monkeypatch.setattr("consumer.learning.learner._LABELS_TO_SHED", 35)
    loop = Loop(linear)
    with loop.stack:
        loop.start("never")
        for turn in range(3):
            events = [Event(marked(f"code [x{n}](slot{turn}_{n})"), f"{turn} {n}") for n in range(12)]
            loop.send(events)
            loop.send([event._replace(deleted=True) for event in events])
            assert len(loop.learner.model.tagger.snapshot().config["labels"]["slots"]) < 36
        tagger = loop.learner.model.tagger
        tagger.learn([marked(f"[a](more{n})") for n in range(50)])
    assert len(tagger.snapshot().config["labels"]["slots"]) == 40


def test_examples_and_cursors_commit_together_or_not_at_all(linear):
    cursor = kafka_cursor("good")

    def save_cursors():
        cursor.write(loop.store, KafkaCursor(lost=1))
        cursor.write(loop.store, object())

    with (loop := Loop(linear)).stack:
        position = Examples(loop.start().store).position
        with pytest.raises(TypeError):
            loop.learner.curator.receive(rows(DEMO[800:801]), save_cursors)
        assert (Examples(loop.store).position, cursor.read(loop.store)) == (position, KafkaCursor())
