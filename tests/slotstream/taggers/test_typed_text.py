"""Text as people type it: stops, capitals, asides, typos, and spans that cut a word."""

import random
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.typing_habits import HABITS, edited, retyped
from slotstream import taggers
from slotstream.events import Event, checked
from slotstream.taggers.asides import core_of
from slotstream.taggers.edges import Edges
from slotstream.taggers.labels import Labels
from slotstream.taggers.recipe import DEFAULTS
from slotstream.taggers.speller import Speller
from slotstream.taggers.tokeniser import tokenise
from slotstream.taggers.variation import WithVariants, some_varied
from slotstream.utterance import PredictedSpan, Prediction, Utterance
from tests.support.helpers import DEMO, f1_on, marked
from tests.support.samples import CUT_WORDS, HARD_TEXTS, answers

EXAMPLES = [event.utterance for event in DEMO]


def lowered(example):
    return example._replace(text=example.text.lower().rstrip(".?!"))


@pytest.fixture(scope="module", params=["linear", pytest.param("rnn", marks=pytest.mark.slow)])
def untrained(request, trained):
    return taggers.create(DEFAULTS[request.param], trained)


def taught(untrained, examples):
    (tagger := untrained.restored(untrained.snapshot())).train(examples)
    return tagger.restored(tagger.snapshot())


@pytest.fixture(scope="module")
def tagger(untrained):
    return taught(untrained, [lowered(each) for each in EXAMPLES[:400]])


@pytest.mark.parametrize("habit", HABITS)
def test_a_model_of_plain_text_reads_typed_text(tagger, habit):
    plain = [lowered(each) for each in EXAMPLES[400:700]]
    before, after = (f1_on(tagger, map(Event, each)) for each in (plain, retyped(plain, HABITS[habit])))
    assert before > 90 and after > before - 3


def test_stops_at_the_ends_change_nothing(tagger):
    texts = [lowered(each).text for each in EXAMPLES[400:500]]
    for before, after in (("", "."), ("", " ?!"), ("", "。"), ("“", "…”")):
        typed = answers(tagger, [before + text + after for text in texts])
        for plain, found in zip(answers(tagger, texts), typed, strict=True):
            assert found == edited(plain, [(0, 0, before), (len(plain.text), len(plain.text), after)])


def test_a_stop_stays_only_where_the_labels_keep_it(untrained):
    markups = [f"wake me at [{n} a.m.](time){end}" for n in range(1, 12) for end in ("", " sharp")]
    markups += [f"wake me at [{time}](time)" for time in ("noon", "dawn", "six", "ten", "midnight", "nine")]
    tagger = taught(untrained, list(map(marked, markups)))
    wanted = [
        "wake me at [12 a.m.](time)",
        "wake me at [12 a.m.](time)!",
        "wake me at [noon](time).",
        "wake me at [dusk](time).",
    ]
    assert answers(tagger, [marked(each).text for each in wanted]) == list(map(marked, wanted))


INFLECTED = {
    "fi": (
        [
            f"lento [{stem}](city){end}"
            for stem, end in [
                ("Helsinki", "in"),
                ("Pori", "in"),
                ("Kemi", "in"),
                ("Oulu", "un"),
                ("Turku", "un"),
                ("Kotka", "an"),
                ("Vaasa", "an"),
            ]
        ],
        ["lento [Lahti](city)in", "lento [Rauma](city)an", "lento [Berlin](city)", "lento [Oulu](city)"],
        ["lento [Berlin](city)", "lento [Oslo](city)"],
    ),
    "he": (
        [f"רכבת ל[{city}](city)" for city in ("חיפה", "עכו", "אילת", "נתניה", "לוד", "אשדוד")],
        ["רכבת ל[חדרה](city)", "רכבת ל[לוד](city)", "רכבת [לוד](city)", "רכבת [חיפה](city)"],
        ["רכבת [לוד](city)", "רכבת [רמלה](city)"],
    ),
}


@pytest.mark.parametrize("language", INFLECTED)
def test_affixes_are_left_out_of_new_words_too(untrained, language):
    cut, wanted, whole = ([marked(markup) for markup in each] for each in INFLECTED[language])
    assert answers(taught(untrained, cut + whole), [each.text for each in wanted + cut]) == wanted + cut


def test_one_slip_of_an_edge_cuts_no_other_word():
    edges, texts = Edges(), ["to Bristol", "to Seoul", "to Bristol"]
    edges.learn([marked("to [Bristo](city)l"), *[marked("to [Bristol](city)")] * 2], {"city": 0})
    predictions = [Prediction(text, [PredictedSpan(3, len(text), "city", text[3:], 1)]) for text in texts]
    edges.place(predictions, Labels(["city"]))
    assert [each.spans[0].value for each in predictions] == [text[3:] for text in texts]


def test_two_spans_in_one_word_both_come_back(untrained):
    days = "Montag", "Dienstag", "Mittwoch", "Freitag"
    taught_days = [f"weck mich [{day}](day)[{time}](time)" for day in days[:3] for time in ("abend", "früh")]
    tagger = taught(
        untrained, list(map(marked, [*taught_days, *(f"weck mich [{day}](day)" for day in days)]))
    )
    wanted = list(map(marked, [*taught_days, "weck mich [Freitag](day)[abend](time)."]))
    assert answers(tagger, [each.text for each in wanted]) == wanted


@given(st.text('ab." ', min_size=1, max_size=12), st.randoms())
def test_moved_spans_never_overlap(text, chance):
    edges = Edges()
    edges.learn(
        [marked(each) for each in ('["a."](x) [b](x)', "[. b .](x)", "[a](x)[b](x)", "b[a](x)")] * 3, {"x": 0}
    )
    tokens = [each for each in tokenise([text]).offsets.tolist() if chance.random() < 0.8]
    prediction = Prediction(
        text, [PredictedSpan(start, end, "x", text[start:end], 1) for start, end in tokens]
    )
    edges.place([prediction], Labels(["x"]))
    spans = tuple((span.start, span.end, span.label) for span in prediction.spans)
    assert not spans or checked(text, spans, None).spans == spans


def test_an_update_teaches_an_edge(tagger):
    learner, example = tagger.restored(tagger.snapshot()), marked("قطار ب[القاهرة](city)")
    learner.learn([example] * 1500)
    assert answers(learner, [example.text])[0].spans == example.spans


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("set an alram", "set an alarm"),
        ("set an alar set", "set an alarm set"),
        ("alarmm alorm", "alarm alarm"),
        ("ALRAM", "ALARM"),
        ("будльник", "будильник"),
        ("sat an alarms", "sat an alarms"),  # Too short, and in the lexicon.
        ("call Alara", "call Alara"),  # A name.
        ("slarm", "slarm"),
    ],
)
def test_a_typo_is_read_as_the_known_word(typed, read):
    (speller := Speller.knowing(["alarms"])).learn(["set an alarm", "будильник"])
    predictions = [Prediction(text, []) for text in (typed, "set")]
    with speller.respelling(predictions):
        assert [each.text for each in predictions] == [read, "set"]
    assert predictions[0].text == typed


@given(
    st.lists(
        st.lists(st.text("abAé", min_size=1, max_size=6), min_size=1, max_size=5).map(" ".join),
        min_size=1,
        max_size=3,
    )
)
def test_spans_of_a_respelled_text_return_to_their_own_words(texts):
    (speller := Speller.knowing([])).learn(["abab aaaaa béb bbéba"])
    predictions = [Prediction(text, []) for text in texts]
    with speller.respelling(predictions):
        for each in predictions:
            each.spans = [
                PredictedSpan(s, e, "", each.text[s:e], 1) for s, e in tokenise([each.text]).offsets.tolist()
            ]
    for each, text in zip(predictions, texts, strict=True):
        assert (
            [span.value for span in each.spans] == [text[s.start : s.end] for s in each.spans] == text.split()
        )


@pytest.mark.parametrize(
    "markup",
    [
        "Hi there! [Wake me at six](core), thanks 🙏",
        "Bonjour, [un train pour Lyon](core), merci bien.",
        "[play some jazz](core). Thank you kindly!",
        "[play some jazz](core) thanks a ton",
        "[hello](core)",
        "[play b. b. c. radio four](core)",
        "[Dr. Okoye on Monday at ten](core)",
        "[👍](core)",
        "[high tide at Dover](core)",
        "[at 7:30 or 8.15](core)",
    ],
)
def test_asides_are_found_only_at_the_ends(markup):
    example = marked(markup)
    assert (core_of(example.text) or (0, len(example.text))) == example.spans[0][:2]


def test_an_aside_that_was_taught_keeps_its_meaning(untrained):
    markups = {"great": "affirm", "great, thanks": "thank", "thanks": "thank", "hello": "greet"}
    markups |= {
        "play the song [Hello](song)": "play",
        "play the song [Thank You](song)": "play",
        "react with [👍](emoji)": "react",
    }
    examples = [marked(markup, intent) for markup, intent in markups.items()]
    assert answers(taught(untrained, examples * 4), [each.text for each in examples]) == examples


@pytest.mark.parametrize("seed", range(5))
def test_every_variant_is_a_valid_example_with_the_same_labels(seed):
    texts = [
        *HARD_TEXTS,
        *CUT_WORDS,
        "[ßǆ](a)[İ](b)",
        "?",
        "[.](a)",
        unicodedata.normalize("NFD", "[ñandú](a), sí"),
    ]
    examples = [
        *random.Random(seed).sample(EXAMPLES, 20),
        *map(marked, texts),
        Utterance("no slots known", None, "a"),
    ]
    varied = WithVariants(examples, np.random.default_rng(seed))
    kinds = {(each.spans is None, tuple(s.label for s in each.spans or ()), each.intent) for each in examples}
    variants = [*varied, *some_varied(examples * 9, np.random.default_rng(seed))]
    for each in variants:
        assert checked(*each[:3])[:3] == each[:3]
        assert (each.spans is None, tuple(s.label for s in each.spans or ()), each.intent) in kinds
    assert len({each.text for each in variants}) > 5 * len(examples)
    epoch = [varied[index] for index in varied.epoch()]
    assert sorted(each.labels for each in epoch) == sorted(each.labels for each in examples)


def test_a_long_example_is_not_repeated_as_often_as_a_short_one(untrained, monkeypatch):
    tagger, learned = untrained.restored(untrained.snapshot()), []
    monkeypatch.setattr(tagger, "_learn", learned.extend)
    tagger.learn([marked("to [Oslo](new)" + " and on" * 2800), marked("to [Oslo](city)")] * 200)
    assert [sum(each.spans[0].label == slot for each in learned) for slot in ("new", "city")] == [1, 200]
