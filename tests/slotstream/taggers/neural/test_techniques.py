"""The fine-tuning techniques, and the settings that choose them."""

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations, starmap

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slotstream
from consumer.store.database import open_for_reading
from slotstream import taggers
from slotstream.errors import SlotstreamError
from slotstream.events import Event
from slotstream.taggers import Recipe, variation
from slotstream.taggers.neural import ensemble
from slotstream.taggers.neural.features import FeatureCache
from slotstream.taggers.neural.predictor import Predictor
from slotstream.taggers.neural.trainer import Trainer
from slotstream.taggers.neural.transformer import masking
from slotstream.taggers.neural.validation import NEVER, BestKeeper, stratified_folds
from slotstream.taggers.recipe import BEST, DEFAULTS
from slotstream.utterance import Utterance, text_key
from tests.support.helpers import DEMO, cli, cli_json, f1_on, marked, started, write_events
from tests.support.samples import DISTILBERT, TEXTS, answers

pytestmark = pytest.mark.slow

EXAMPLES = [event.utterance for event in DEMO[:300]]
SMALL = {"tagger": "transformer", "encoder_layers": 1}
FLAGS = "--tagger", "transformer", "--encoder-layers", 1, "--epochs", 3


def create(state, **choice):
    return taggers.create(Recipe().changed(choice), state)


def spy(monkeypatch, owner, name):
    """The arguments of each call."""
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


@pytest.mark.parametrize("cosine", [True, False])
def test_the_rate_warms_up_and_decays_only_if_asked(trained, monkeypatch, cosine):
    steps = spy(monkeypatch, Trainer, "descend")
    create(trained, cosine=cosine, epochs=4, learning_rate=0.01).train(EXAMPLES)
    rates = [rate for *_, rate in steps]
    assert (len(rates), max(rates)) == (40, pytest.approx(0.01, rel=0.01))
    if cosine:
        assert rates[0] < rates[2] < rates[4] and rates[4:] == sorted(rates[4:])[::-1] and rates[-1] < 1e-4
    else:
        assert set(rates) == {0.01}


@pytest.mark.parametrize(("encoder", "depth"), [(Recipe.encoder, 3), (Recipe.encoder, 6), (DISTILBERT, 3)])
@pytest.mark.parametrize("layer_rates", [True, False])
def test_the_top_layer_moves_five_times_as_far_as_the_bottom_one(trained, encoder, depth, layer_rates):
    choice = {"encoder": encoder, "encoder_layers": depth, "layer_rates": layer_rates, "cosine": False}
    tagger = create(trained, tagger="transformer", epochs=2, learning_rate=0.01, **choice)
    before = tagger.snapshot().arrays
    tagger.train(EXAMPLES[:4])  # The heads start at zero, so only the second step reaches the encoder.
    after = tagger.snapshot().arrays
    names = [name for name in before if name.endswith(("widen.weight", "lin1.weight"))]
    moves = [np.quantile(np.abs(after[name].astype(float) - before[name]), 0.9) for name in names]
    expected = np.geomspace(1, 5 if layer_rates else 1, depth)
    assert np.divide(moves, moves[0]) == pytest.approx(expected, rel=0.1)


@given(st.lists(st.tuples(st.integers(0, 60), st.sampled_from("aaaabbc")), max_size=80), st.integers(2, 5))
def test_folds_are_even_in_each_stratum_and_keep_a_text_together(rows, parts):
    intents = dict(rows)
    examples = [Utterance(" " * at + f"text {n}", None, intents[n]) for at, (n, _) in enumerate(rows)]
    folds = stratified_folds(examples, parts, np.random.default_rng(0))
    placed = {(text_key(each.text), each.intent, fold) for each, fold in zip(examples, folds, strict=True)}
    assert len(placed) == len(intents)
    for intent, texts in Counter(intents.values()).items():
        counts = Counter(fold for _, its_intent, fold in placed if its_intent == intent)
        if texts < parts:
            assert set(counts) == {NEVER}
        else:
            assert set(counts) == set(range(parts)) and max(counts.values()) - min(counts.values()) <= 1


def test_checks_come_sooner_while_the_score_improves_and_the_best_weights_are_kept():
    network, checked = torch.nn.Linear(1, 1), []

    def score(network):
        checked.append(step := network.bias.item())
        return 100 - abs(step - 128) / 10

    keeper = BestKeeper(score, epochs=4)
    for step in range(1, 257):
        network.bias.data.fill_(step)
        keeper.check_if_due(network, step / 256)
    assert checked == [64, 96, 112, 120, 128, 136, 152, 184, 248, 256]
    assert keeper.best.bias.item() == 128


def test_keeping_the_best_survives_a_late_collapse_and_never_learns_its_slice(trained, monkeypatch):
    tagger, steps = create(trained, keep_best=True, epochs=10), spy(monkeypatch, Trainer, "step")

    def collapse(done):
        if done > 0.9:
            steps[-1][0].network.tag_bias.data[0] = 1000

    tagger.train(EXAMPLES, collapse)
    assert f1_on(tagger, DEMO[300:500]) > 85
    unlearned = set(EXAMPLES) - {example for _, batch, *_ in steps for example in batch}
    assert 20 <= len(unlearned) <= 30


@pytest.mark.parametrize("choice", [{"epochs": 30}, SMALL | {"epochs": 12}], ids=str)
def test_an_ensemble_is_one_snapshot_that_averages_and_keeps_learning(trained, choice):
    tagger, shares = create(trained, folds=2, **choice), []
    tagger.train(EXAMPLES, shares.append)
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1, abs=0.03)
    assert len(tagger.fold_f1) == 2 and min(tagger.fold_f1) > 60

    def each_network():
        snapshot = tagger.snapshot()
        shared = {
            name: each for name, each in snapshot.arrays.items() if name.startswith(("prototypes", "words"))
        }
        networks = ensemble.named_apart(snapshot.arrays)
        assert len(networks) == (4 if "tagger" in choice else 2)  # A transformer has a BiLSTM too.
        return [tagger.restored(snapshot._replace(arrays=shared | each)) for each in networks]

    together, *apart = (
        [each.intent_confidence for each in one.tag(TEXTS[:9] + [text[:9] for text in TEXTS])]
        for one in (tagger.restored(tagger.snapshot()), *each_network())
    )
    assert apart[0] != apart[1]
    assert max(math.dist(together, each) for each in apart) < max(starmap(math.dist, combinations(apart, 2)))

    new = [marked(f"track parcel [{number}](parcel)", "track") for number in range(4400, 4430)]
    tagger.learn((new + EXAMPLES[:30]) * 30)
    for network in each_network():
        assert answers(network, ["track parcel 9917"]) == [marked("track parcel [9917](parcel)", "track")]


def test_a_network_is_scored_on_a_fold_that_it_has_not_met_and_then_learns_it(trained, monkeypatch):
    tagger, steps = create(trained, folds=3, epochs=2), spy(monkeypatch, Trainer, "step")
    real, scorings = Predictor.fill_in, []

    def fill_in(predictor, predictions, asking):
        scorings.append((len(steps), {each.text for each in predictions}))
        real(predictor, predictions, asking)

    def met(some):
        return {example.text for _, batch, *_ in some for example in batch}

    monkeypatch.setattr(Predictor, "fill_in", fill_in)
    monkeypatch.setattr(variation, "_variant", lambda example, *_: example)
    tagger.train(EXAMPLES, fold=1)
    [(when, scored)] = scorings
    assert len(scored) > len(EXAMPLES) / 4 and not scored & met(steps[:when])
    assert met(steps[when:]) == {example.text for example in EXAMPLES}


@pytest.mark.parametrize("examples", [EXAMPLES[:1], [Utterance(text, None, "a") for text in TEXTS]])
def test_every_technique_copes_with_one_example_or_no_spans(trained, examples):
    tagger = create(
        trained, **SMALL, epochs=2, folds=3, keep_best=True, pretrain_epochs=1, attention_pooling=True
    )
    tagger.train(examples)
    assert (tagger.tag(["to Oslo"])[0].intent, tagger.fold_f1) == (examples[0].intent, [])


def test_pretraining_learns_to_guess_hidden_words(trained, monkeypatch):
    tagger, steps = (
        create(trained, **SMALL, epochs=1, pretrain_epochs=15),
        spy(monkeypatch, Trainer, "descend"),
    )
    tagger.train(EXAMPLES)
    losses = [loss.item() for _, loss, _ in steps[:150]]
    assert np.mean(losses[-10:]) < 0.75 * np.mean(losses[10:20])
    assert tagger.snapshot().arrays.keys() == create(trained, **SMALL).snapshot().arrays.keys()


def test_pretraining_never_meets_the_reservoir_now_or_later(state, tmp_path, monkeypatch):
    def held_out():
        with open_for_reading(state) as store:
            return {text_key(text) for (text,) in store.execute("SELECT text FROM examples WHERE held_out")}

    unlabelled = tmp_path / "unlabelled.txt"
    lines = [event.utterance.text.upper() for event in DEMO[:1100]]
    unlabelled.write_text("\r\n\r\n".join([*lines, "only in the file"]), "utf-8-sig")
    batches, before = spy(monkeypatch, FeatureCache, "get"), held_out()
    real = masking.pretrain

    def pretrain(*given):
        batches.clear()
        network = real(*given)
        corpora.append({text_key(text) for _, texts in batches for text in texts})
        return network

    corpora = []
    monkeypatch.setattr(masking, "pretrain", pretrain)
    options = "--state", state, *FLAGS, "--pretrain-epochs", 1, "--pretrain-text", unlabelled
    cli("train", write_events(tmp_path / "events", DEMO[800:1400]), *options)
    read = corpora.pop()
    assert before and held_out() > before and not read & held_out()
    assert {text_key("only in the file"), text_key(DEMO[0].utterance.text)} <= read

    unlabelled.unlink()
    cli("backup", tmp_path / "copy", "--state", state)
    cli("retrain", "--state", tmp_path / "copy")
    assert text_key("only in the file") in corpora.pop()
    cli("train", tmp_path / "events", "--state", state, "--tagger", "linear")
    assert not list(state.glob("unlabelled/*"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("é".encode("cp1252"), "UTF-8"),
        ("ab".encode("utf-16-le"), "UTF-8"),
        (b" \n", "no text"),
        (b"a\n" + b"b" * 10**6, ":2: over"),
    ],
    ids=range(4),
)
def test_a_bad_file_of_text_is_named(tmp_path, content, message):
    (file := tmp_path / "text").write_bytes(content)
    options = "--state", tmp_path / "state", *FLAGS, "--pretrain-epochs", 1, "--pretrain-text", file
    assert message in cli("train", "demo", *options, status=1).stderr


def test_the_daemon_retrains_an_ensemble_of_transformers_and_the_folder_keeps_the_recipe(state, tmp_path):
    write_events(state / "inbox.jsonl", DEMO[800:900])
    with started("consume", state, *FLAGS, "--epochs", 8, "--folds", 2, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    assert "mean cross-validation F1" in cli("status", "--state", state).stdout
    correction = marked("wake me at [six](alarm) please", "alarm")
    write_events(state / "inbox.jsonl", [Event(correction._replace(spans=())), Event(correction)])
    with started("consume", state, "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    status = cli_json("status", "--state", state)
    assert (status["tagger"], status["folds"], status["decisions"]["retrain"]) == ("transformer", 2, 1)
    assert status["cross_validation_f1"] > 80
    cli("export", "--state", state, "--model", tmp_path / "model")
    assert answers(slotstream.load(tmp_path / "model"), [correction.text]) == [correction]


@pytest.mark.parametrize(
    ("kept", "choice", "expected"),
    [
        (Recipe(), {"preset": "best"}, BEST),
        (Recipe(encoder="mine"), {"preset": "best", "folds": 7}, replace(BEST, encoder="mine", folds=7)),
        (BEST, {"tagger": "transformer"}, BEST),
        (BEST, {"preset": "default"}, DEFAULTS["transformer"]),
        (
            Recipe(encoder_layers=2, folds=3),
            {"cosine": False},
            Recipe(encoder_layers=2, folds=3, cosine=False),
        ),
        (Recipe(folds=3), {"tagger": "linear", "encoder": "mine"}, DEFAULTS["linear"]),
        (DEFAULTS["linear"], {"tagger": "rnn"}, Recipe()),
    ],
)
def test_a_folder_keeps_what_is_not_named(kept, choice, expected):
    assert kept.changed(choice) == expected


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"pretrain_epochs": 1}, "--pretrain-epochs does not apply"),
        ({"tagger": "linear", "folds": 2}, "--folds does not apply"),
        ({"tagger": "rnn", "preset": "best"}, "leave out --tagger"),
        ({"tagger": "transformer", "pretrain_text": "file"}, "needs --pretrain-epochs"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(choice, message):
    with pytest.raises(SlotstreamError, match=message):
        Recipe().changed(choice)


def test_a_switch_can_come_from_a_variable_or_the_file(tmp_path):
    (config := tmp_path / "settings.toml").write_text("cosine = false\nepochs = 1")
    source, variables = write_events(tmp_path / "events", DEMO[:20]), {"SLOTSTREAM_KEEP_BEST": "true"}
    status = cli_json("train", source, "--state", tmp_path / "state", "--config", config, env=variables)
    assert [status[name] for name in ("cosine", "keep_best", "attention_pooling")] == [False, True, False]
