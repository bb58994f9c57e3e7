"""Texts and encoders that several tests use."""

import unicodedata

from slotstream.utterance import Span, Utterance
from tests.support.helpers import DEMO

HARD_TEXTS = [
    "ask [Prof.](title) [Okoye](name)",
    "[Lima](city),[Quito](city)",
    "due[3Mar27](date)",
    "🚕 to [Bergen](city)",
    "[İstanbul](city) to [Bern](city)",
    "[दिल्ली](city) की टिकट",
    "[明天](date)去[上海](city)",
    "wake me at [7 a.m.](time)",
    "to [Zürich](city)",
    unicodedata.normalize("NFD", "to [Zürich](city)"),
]
CUT_WORDS = ["[Helsinki](city)in lento", "רכבת ל[חיפה](city)", "قطار ب[القاهرة](city)"]
DISTILBERT, ROBERTA = "distilbert/distilbert-base-uncased", "FacebookAI/roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
THIRTY = [event.utterance for event in DEMO[:30]]
TEXTS = [event.utterance.text for event in DEMO[30:130]]


def answers(tagger, texts):
    predictions = tagger.tag(texts)
    return [
        Utterance(p.text, tuple(Span(s.start, s.end, s.label) for s in p.spans), p.intent)
        for p in predictions
    ]
