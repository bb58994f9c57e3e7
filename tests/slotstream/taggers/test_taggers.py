"""The contract that every tagger meets."""

import string

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from slotstream import checkpoints, taggers
from slotstream.checkpoints import Checkpoint
from slotstream.errors import SlotstreamError
from slotstream.events import Event, checked
from slotstream.taggers import Recipe
from slotstream.taggers.neural import layers
from slotstream.utterance import Utterance
from tests.support.helpers import DEMO, f1_on, marked
from tests.support.samples import (
    CUT_WORDS,
    DISTILBERT,
    HARD_TEXTS,
    MULTILINGUAL,
    ROBERTA,
    TEXTS,
    THIRTY,
    answers,
)


def copy_of(tagger):
    return tagger.restored(tagger.snapshot())


KINDS = {
    "rnn": ({}, layers.native_dtype()),
    "rnn in float32, with attention pooling": ({"attention_pooling": True}, torch.float32),
    "linear": ({"tagger": "linear"}, None),
    "transformer": (
        {"tagger": "transformer", "encoder_layers": 1, "attention_pooling": True},
        layers.native_dtype(),
    ),
}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(kind, marks=[] if kind in ("rnn", "linear") else pytest.mark.slow) for kind in KINDS
    ],
)
def untrained(request, trained):
    choice, dtype = KINDS[request.param]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "native_dtype", lambda: dtype)
        return taggers.create(Recipe().changed(choice), trained)


@pytest.fixture(scope="module")
def tagger(untrained):
    tagger = copy_of(untrained)
    tagger.train(THIRTY)
    return tagger


def test_an_untrained_tagger_finds_nothing(untrained):
    assert answers(untrained, ["to Oslo", ""]) == [Utterance("to Oslo", ()), Utterance("", ())]
    assert untrained.tag([]) == []


def test_thirty_examples_are_memorised_and_generalised_from(tagger):
    assert answers(tagger, [example.text for example in THIRTY]) == THIRTY
    assert f1_on(tagger, DEMO[30:330]) > 50


@pytest.mark.slow
def test_updates_alone_learn_from_nothing(untrained):
    tagger = copy_of(untrained)
    tagger.learn([event.utterance for event in DEMO[:400]] * 16)
    assert f1_on(tagger, DEMO[400:700]) > 80


def test_new_slots_and_intents_arrive_without_changing_a_copy(tagger):
    before, learner = tagger.tag(TEXTS), copy_of(tagger)
    new = [marked(f"track parcel [{number}](parcel)", "track") for number in range(4400, 4430)]
    learner.learn((new + THIRTY) * 30)
    assert answers(learner, ["track parcel 9917"]) == [marked("track parcel [9917](parcel)", "track")]
    assert f1_on(learner, DEMO[:30]) > 95
    assert tagger.tag(TEXTS) == before


def test_unknown_slots_teach_only_the_intent(tagger):
    learner = copy_of(tagger)
    renamed = [Utterance(example.text, None, "other") for example in THIRTY]
    learner.learn(renamed * 90)
    assert {answer.intent for answer in answers(learner, [e.text for e in THIRTY])} == {"other"}
    assert f1_on(learner, DEMO[:30]) > 40  # Shared layers drift, but taught as "no slots" it falls to 0.


@pytest.mark.parametrize(
    "choice", [{"tagger": "linear"}, pytest.param({"epochs": 20}, marks=pytest.mark.slow)], ids=str
)
def test_partial_examples_teach_their_spans_and_nothing_of_the_other_words(trained, choice):
    untrained = taggers.create(Recipe().changed(choice), trained)
    examples = [event.utterance for event in DEMO[:300]]
    one_span_each = [
        each._replace(spans=(each.spans[number % len(each.spans)],), partial=True)
        for number, each in enumerate(examples[30:])
        if each.spans
    ]
    scores = []
    for more in ([each._replace(partial=False) for each in one_span_each], [], one_span_each):
        (tagger := copy_of(untrained)).train(examples[:30] + more)
        scores.append(f1_on(tagger, DEMO[300:600]))
    assert scores[2] > max(scores[:2]) + 1


def test_hard_texts_come_back_with_exact_offsets(untrained):
    examples, tagger = [marked(markup) for markup in HARD_TEXTS + CUT_WORDS], copy_of(untrained)
    tagger.train(examples)
    assert answers(tagger, [example.text for example in examples]) == examples


def test_a_checkpoint_tags_alike(tagger, untrained, tmp_path):
    checkpoints.write(tmp_path / "model", Checkpoint(tagger.snapshot(), 7))
    snapshot, position, *_ = checkpoints.read(tmp_path / "model")
    assert position == 7
    assert untrained.restored(snapshot).tag(TEXTS) == tagger.tag(TEXTS)


def test_batching_changes_no_answer(tagger):
    texts = [example.text + " " for example in THIRTY]  # Not yet in any cache.
    alone = [answers(tagger, [text + " "])[0] for text in texts]
    assert [answer[1:] for answer in answers(tagger, texts)] == [answer[1:] for answer in alone]


def test_every_weight_learns(tagger):
    learner = copy_of(tagger)
    learner.learn([event.utterance for event in DEMO[30:1200]] + THIRTY)
    before, after = tagger.snapshot().arrays, learner.snapshot().arrays
    for name, old in before.items():
        if name in ("words", "letters") or name.endswith(".seen"):  # Hashes, unused in English, and counts.
            continue
        old, new = old.astype(float), after[name][tuple(map(slice, old.shape))]
        decay = (old * new).sum() / (old * old).sum()
        assert np.abs(new - decay * old).max() > 1e-4, name


def test_a_text_longer_than_the_encoder_is_tagged_to_its_end(tagger):
    text = " ".join([example.text for example in THIRTY] * 10)
    assert tagger.tag([text])[0].spans[-1].end > len(text) - 100


@settings(max_examples=40)
@given(st.text() | st.sampled_from(TEXTS).map(lambda text: "\u200b\x1c" + text[::-1]))
def test_spans_are_always_valid(tagger, text):
    (prediction,), (answer,) = tagger.tag([text]), answers(tagger, [text])
    if text.strip():
        assert checked(*answer[:3]) == answer
    assert all(s.value == text[s.start : s.end] and 0 <= s.confidence <= 1 for s in prediction.spans)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_only_where_the_cpu_has_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": native})
    assert layers.native_dtype() == dtype


def test_an_encoder_that_cannot_be_loaded_says_what_to_do(tmp_path):
    with pytest.raises(SlotstreamError, match="--encoder"):
        taggers.create(Recipe(encoder=str(tmp_path)), tmp_path)


@pytest.mark.slow
def test_a_script_that_the_encoder_lacks_is_learned(untrained):
    ethiopic = {ord(letter): 0x1200 + number for number, letter in enumerate(string.ascii_letters)}
    events = [Event(u._replace(text=u.text.translate(ethiopic))) for u, *_ in DEMO[:400]]
    tagger = copy_of(untrained)
    tagger.train([event.utterance for event in events[:300]])
    assert f1_on(tagger, events[300:]) > 90


@pytest.mark.parametrize(
    "choice",
    [
        {"encoder": MULTILINGUAL},
        {"encoder": MULTILINGUAL, "tagger": "transformer", "encoder_layers": 1, "epochs": 60},
        {"encoder": DISTILBERT},
        {"encoder": DISTILBERT, "tagger": "transformer", "encoder_layers": 1, "epochs": 60},
        {"encoder": ROBERTA, "tagger": "transformer", "encoder_layers": 1, "epochs": 60},
    ],
    ids=str,
)
@pytest.mark.slow
def test_another_encoder_learns_the_hard_texts(tmp_path, choice):
    examples = [marked(markup) for markup in HARD_TEXTS]
    tagger = taggers.create(Recipe().changed(choice), tmp_path)
    tagger.train(examples)
    assert answers(tagger, [example.text for example in examples]) == examples
