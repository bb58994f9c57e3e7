"""Confidences mean what they say, and few texts that are in scope are flagged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slotstream
from benchmarks.scope import calibration_errors
from consumer.learning.calibrator import Calibrator
from slotstream.calibration import Calibration
from slotstream.events import Event
from slotstream.utterance import PredictedSpan, Prediction, RankedIntent, Span, Utterance
from tests.support.helpers import DEMO, cli, cli_json, started, write_events

STRANGE = [
    *("how do whales sleep", "my printer keeps jamming", "explain compound interest simply"),
    *("who painted the ceiling of that chapel", "are tomatoes fruit", "why does bread rise"),
    *("recommend a good moisturiser", "how deep is the ocean", "solve this quadratic equation"),
    "what causes inflation",
]
KNOWN = {event.utterance.intent for event in DEMO[:800]}
USUAL = [each.text for each, *_ in DEMO[800:] if each.intent in KNOWN]


def overconfident(random, count):
    """Its log-odds are three times the true ones."""
    odds = random.normal(1.5, 1, count)
    stated, is_right = (1 / (1 + np.exp(-3 * odds))).round(4), random.random(count) < 1 / (1 + np.exp(-odds))
    truths = [Utterance("x", (Span(0, 1, name),), name) for name in np.where(is_right, "a", "b").tolist()]
    answers = [
        Prediction("x", [PredictedSpan(0, 1, "a", "x", chance)], "a", chance, familiarity=score)
        for chance, score in zip(stated.tolist(), random.exponential(size=count).tolist(), strict=True)
    ]
    return truths, answers


def test_overconfidence_is_mended():
    random = np.random.default_rng(0)
    calibration, (truths, answers) = (
        Calibrator(0).fitted(*overconfident(random, 2000)),
        overconfident(random, 5000),
    )
    assert min(map(float, calibration_errors(truths, answers))) > 0.1
    calibration.apply(answers)
    assert max(map(float, calibration_errors(truths, answers))) < 0.04


@pytest.mark.parametrize("share", [0.02, 0.05, 0.2])
def test_the_share_that_is_flagged_is_seldom_over_the_setting(share):
    random = np.random.default_rng(0)
    thresholds = [Calibrator(share).fitted(*overconfident(random, 500)).least_familiarity for _ in range(100)]
    flagged = 1 - np.exp(-np.array(thresholds))
    assert (flagged <= share).mean() >= 0.8 and flagged.mean() > share / 2


@given(
    st.lists(st.floats(1e-6, 1), min_size=1, max_size=6),
    st.tuples(st.floats(0.1, 3), st.floats(-5, 5)),
    st.floats(-1, 101),
)
def test_a_ranking_stays_in_order_and_sums_to_at_most_one(weights, curve, familiarity):
    ranking = [
        RankedIntent(str(each), round(each / sum(weights), 4)) for each in sorted(weights, reverse=True)
    ]
    answer = Prediction("x", [], ranking[0].intent, ranking[0].confidence, None, False, familiarity, ranking)
    Calibration(intents=curve, familiarities=range(100)).apply([answer])
    chances = [each.confidence for each in ranking]
    assert chances == sorted(chances, reverse=True) and chances[0] == answer.intent_confidence
    assert chances[-1] >= 0 and sum(chances) < 1.001


@pytest.mark.parametrize("folder", ["trained", "trained_linear"])
def test_strange_texts_are_flagged_with_no_example_of_them(folder, request):
    model = slotstream.load(request.getfixturevalue(folder))
    strange, usual = model.tag(STRANGE), model.tag(USUAL)
    assert all(each.out_of_scope and each.intent and each.intent_confidence < 0.7 for each in strange)
    assert sum(each.out_of_scope for each in usual) <= 0.08 * len(usual)
    assert 0.3 < np.mean([each.familiarity for each in usual]) < 0.7


@pytest.mark.parametrize("has_intents", [True, False])
def test_a_model_with_nothing_held_out_still_knows_its_scope(tmp_path, has_intents):
    events = [Event(u if has_intents else u._replace(intent=None)) for u, *_ in DEMO[:150]]
    source = write_events(tmp_path / "events.jsonl", events)
    assert cli_json("train", source, "--state", tmp_path / "state", "--tagger", "linear")["held_out"] == 0
    model = slotstream.load(tmp_path / "state")
    assert sum(each.out_of_scope for each in model.tag(STRANGE)) >= 8
    assert sum(each.out_of_scope for each in model.tag(USUAL)) <= 0.08 * len(USUAL)


def test_examples_labelled_out_of_scope_are_used(linear, tmp_path):
    """These are too like the rest to be flagged otherwise."""
    near = [f"{text} for my grandmother" for text in USUAL[:260]]
    before = sum(each.out_of_scope for each in slotstream.load(linear).tag(near[200:]))
    source = write_events(
        tmp_path / "near", [Event(Utterance(text, None, "out_of_scope")) for text in near[:200]]
    )
    cli("train", source, "--state", linear)
    model = slotstream.load(linear)
    assert before < 30 and sum(each.out_of_scope for each in model.tag(near[200:])) >= 57
    assert sum(each.out_of_scope for each in model.tag(USUAL[300:])) <= 0.08 * len(USUAL[300:])


@pytest.mark.parametrize("folder", ["state", "linear"])
def test_a_new_value_that_is_listed_or_expected_is_in_scope(folder, request, tmp_path):
    state, texts = request.getfixturevalue(folder), ["Xanthorpe", "weather in Upper Xanthorpe Vale"]
    model = slotstream.load(state)
    assert [each.out_of_scope for each in model.tag(texts)] == [True, True]
    assert not model.tag(texts[:1], expects=["city"])[0].out_of_scope
    (tmp_path / "cities.txt").write_text("Xanthorpe\nUpper Xanthorpe Vale\n")
    cli("train", "--list", f"city={tmp_path / 'cities.txt'}", "--state", state)
    assert [each.out_of_scope for each in model.latest().tag([*texts, STRANGE[0]])] == [False, False, True]


def test_a_pinned_text_is_in_scope_and_ranks_its_intent_alone(linear):
    cli("fix", STRANGE[0], "--intent", "chat", "--state", linear)
    (answer,) = slotstream.load(linear).tag(STRANGE[:1], top=3)
    assert (answer.out_of_scope, answer.intent_ranking) == (False, [RankedIntent("chat", 1.0)])


@pytest.mark.slow
def test_a_new_setting_is_served_without_any_event(linear):
    with started("consume", linear, "--out-of-scope-share", 0.4) as daemon:
        daemon.wait_for(lambda: daemon.status()["version"] == 2)
    assert 0.1 < np.mean([each.out_of_scope for each in slotstream.load(linear).tag(USUAL)]) < 0.4
