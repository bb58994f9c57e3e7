import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics

from consumer.learning.scored import overall_scores
from policy.evidence import SLOTS
from slotstream.events import from_tags
from slotstream.scoring import Report, differences, is_right
from slotstream.utterance import PredictedSpan, Prediction, Utterance
from tests.support.helpers import marked


def as_prediction(utterance):
    spans = [PredictedSpan(*span, utterance.text[span.start : span.end], 1.0) for span in utterance.spans]
    return Prediction(utterance.text, spans, utterance.intent)


def valid(tags):
    """Turn each I that continues nothing into a B."""
    pairs = zip(["O", *tags], tags, strict=False)
    return ["B" + tag[1:] if tag[0] == "I" and before[1:] != tag[1:] else tag for before, tag in pairs]


_tag = st.sampled_from(["O", "B-a", "I-a", "B-b-c", "I-b-c"])


@pytest.mark.parametrize("tidy", [valid, list], ids=["IOB2", "IOB1"])
@given(st.lists(st.lists(st.tuples(_tag, _tag), min_size=1, max_size=8), min_size=1, max_size=6))
def test_scores_agree_with_seqeval(tidy, sentences):
    truth, guess = ([tidy([pair[side] for pair in pairs]) for pairs in sentences] for side in (0, 1))
    gold, predicted = ([from_tags(["w"] * len(tags), tags) for tags in side] for side in (truth, guess))
    report = Report().add(gold, map(as_prediction, predicted))
    for name in ("precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(truth, guess, zero_division=0)
        assert (getattr(report.overall, name) or 0) == pytest.approx(100 * expected)
    if report.slots:
        by_slot = metrics.f1_score(truth, guess, average=None, zero_division=0)
        assert [counts.f1 for counts in report.slots.values()] == pytest.approx(100 * by_slot)


def test_unknown_slots_are_not_scored_and_no_evidence_is_not_zero():
    guess = as_prediction(marked("to [Oslo](city)", "book"))
    result = Report().add([Utterance("to Oslo", None, "book")], [guess]).to_dict()
    assert (result["f1"], result["intent_accuracy"]) == (None, 100)


@pytest.mark.parametrize(
    ("predicted", "counts", "mistakes"),
    [
        ("[Oslo](city) to [Bern](city)", (1, 1, 1), []),
        ("Oslo to [Bern](city)", (0, 0, 1), ["missed"]),
        ("[Oslo to](city) [Bern](city)", (0, 1, 1), ["edges"]),
    ],
)
def test_partial_labels_judge_only_their_own_words(predicted, counts, mistakes):
    truth, prediction = (
        marked("[Oslo](city) to Bern")._replace(partial=True),
        as_prediction(marked(predicted)),
    )
    assert Report().add([truth], [prediction]).overall == counts
    assert tuple(overall_scores([truth], [prediction])[SLOTS][0]) == counts
    assert [each.kind for each in differences(truth, prediction)] == mistakes
    assert is_right(truth, prediction) == (not mistakes)
