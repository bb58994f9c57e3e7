"""Intents from few examples."""

import numpy as np
import pytest
import torch

import slotstream
from slotstream import taggers
from slotstream.taggers import Recipe
from slotstream.taggers.neural.discriminant import ClassSums, Discriminant
from slotstream.utterance import Utterance
from tests.support.helpers import DEMO

ASKS = [
    *("tell me a joke", "say something funny", "make me laugh", "do you know any jokes", "a silly joke"),
    *(
        "I want to hear a pun",
        "give me a funny one",
        "cheer me up with a joke",
        "got any good gags",
        "be funny",
    ),
    *("I could use a laugh", "know a funny story", "crack a joke", "tell me a riddle", "another joke"),
]


@pytest.mark.parametrize("batch", [1, 7, 60])
def test_running_sums_are_the_means_and_scatter_of_all_the_examples(batch):
    random, sums = np.random.default_rng(batch), ClassSums(5)
    vectors, classes = (
        torch.tensor(random.normal(size=(80, 5)), dtype=torch.float32),
        torch.arange(80) % 4 - 1,
    )
    for part in zip(vectors.split(batch), classes.split(batch), strict=True):
        sums.add(*part, class_count=3)
    means = torch.stack([vectors[classes == n].mean(0) for n in range(3)])
    residuals = (vectors - means[classes])[classes >= 0]
    torch.testing.assert_close(sums.means, means)
    torch.testing.assert_close(sums.scatter, residuals.T @ residuals, atol=1e-3, rtol=1e-3)
    assert Discriminant(sums)(means).argmax(1).tolist() == [0, 1, 2]


def test_one_pass_over_a_few_examples_teaches_a_new_intent(trained):
    served = slotstream.load(trained).tagger
    tagger, old = served.restored(served.snapshot()), [event.utterance for event in DEMO[800:1100]]
    tagger.learn([Utterance(text, (), "intent_9") for text in ASKS] + old[:85])
    unseen = ["can you tell a joke", "I need a good laugh", "something funny now", "any puns"]
    assert {each.intent for each in tagger.tag(unseen)} == {"intent_9"}
    assert [each.intent for each in tagger.tag([e.text for e in old[85:]])] == [e.intent for e in old[85:]]


@pytest.mark.slow
@pytest.mark.parametrize(("intent", "one_layer"), [(None, True), ("a", False)])
def test_only_much_data_without_intents_does_with_one_layer(trained, intent, one_layer):
    tagger, examples = (
        taggers.create(Recipe(epochs=1), trained),
        [e.utterance._replace(intent=intent) for e in DEMO[:100]],
    )
    tagger.train(examples * 50)
    snapshot, texts = tagger.snapshot(), [each.text for each in examples]
    assert snapshot.config["one_layer"] == one_layer
    assert taggers.restore(snapshot, trained).tag(texts) == tagger.tag(texts)
