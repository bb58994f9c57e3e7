"""CRFsuite, Vowpal Wabbit and spaCy as taggers, through their Python APIs. None predicts the intent.

The first two get our tokens, and the same features: the words at -3 to +3, three word pairs, a prefix,
two suffixes and the count of digits. `train` returns the seconds that one pass takes from raw text,
if the peer can learn from a stream.
"""

import random
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import pycrfsuite
import spacy
import vowpalwabbit
from spacy.training import Example

from benchmarks.training import tag_names, timed
from slotstream.taggers.labels import Labels
from slotstream.taggers.tokeniser import tokenise
from slotstream.tags import spans_from_tags
from slotstream.utterance import PredictedSpan, Prediction

_SAFE = str.maketrans(":|", ";!")  # Both libraries give these characters a meaning.


def features(text, tokens):
    words = ["^"] * 3 + [text[start:end].lower().translate(_SAFE) for start, end in tokens] + ["$"] * 3
    return [
        [
            *(f"a={a}", f"b={b}", f"c={c}", f"w={w}", f"d={d}", f"e={e}", f"f={f}"),
            *(f"bc={b}_{c}", f"cw={c}_{w}", f"wd={w}_{d}"),
            *(f"p={w[:3]}", f"s={w[-3:]}", f"t={w[-2:]}", f"n={len(w) if w.isdigit() else 0}"),
        ]
        for a, b, c, w, d, e, f in zip(*(words[shift:] for shift in range(7)), strict=False)
    ]


def _by_text(rows, bounds):
    rows = rows.tolist()
    return [rows[first:stop] for first, stop in pairwise(bounds.tolist())]


class _OnFeatures:
    def _sequences(self, examples):
        labels, texts = Labels(), [example.text for example in examples]
        labels.extend(examples)
        self._names = tag_names(labels)
        offsets, bounds, *_ = tokenise(texts)
        items = map(features, texts, _by_text(offsets, bounds))
        return zip(items, _by_text(labels.tags(examples, offsets, bounds), bounds), strict=True)

    def tag(self, texts):
        predictions = []
        for text, tokens in zip(texts, _by_text(*tokenise(texts)[:2]), strict=True):
            spans = spans_from_tags(tokens, self._tags(features(text, tokens)))
            predictions.append(
                Prediction(text, [PredictedSpan(*s, text[s.start : s.end], 1.0) for s in spans])
            )
        return predictions


class Crfsuite(_OnFeatures):
    """The averaged perceptron, 10 iterations."""

    def train(self, examples):
        trainer = pycrfsuite.Trainer("ap", {"max_iterations": 10}, verbose=False)
        for items, tags in self._sequences(examples):
            trainer.append(items, [self._names[tag] for tag in tags])
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "model")))
            self._tagger = pycrfsuite.Tagger()
            self._tagger.open(path)

    def _tags(self, items):
        return self._tagger.tag(items)


class VowpalWabbit(_OnFeatures):
    """`--search_task sequence`, 3 passes."""

    def train(self, examples):
        started = time.perf_counter()
        lines = [
            [f"{tag + 1} | {' '.join(item)}" for item, tag in zip(*each, strict=True)]
            for each in self._sequences(examples)
        ]
        preparing = time.perf_counter() - started
        options = f"--search {len(self._names)} --search_task sequence --bit_precision 24 --quiet"
        self._model = vowpalwabbit.Workspace(options)
        passes = [timed(lambda: [self._model.learn(sequence) for sequence in lines])[1] for _ in range(3)]
        return preparing + median(passes)

    def _tags(self, items):
        examples = self._model.parse([f"| {' '.join(item)}" for item in items])
        self._model.predict(examples)  # It returns only the first token's tag.
        tags = [self._names[example.get_multiclass_prediction() - 1] for example in examples]
        self._model.finish_example(examples)
        return tags


class Spacy:
    """A blank English pipeline with the stock NER: 8 epochs, batches of 32."""

    def __init__(self, seed):
        spacy.util.fix_random_seed(seed)
        self._nlp = spacy.blank("en")
        self._nlp.add_pipe("ner")

    def train(self, examples):
        nlp, started = self._nlp, time.perf_counter()
        docs = [
            Example.from_dict(nlp.make_doc(each.text), {"entities": list(each.spans)}) for each in examples
        ]
        preparing = time.perf_counter() - started
        optimiser = nlp.initialize(lambda: docs)

        def one_pass():
            random.shuffle(docs)
            for batch in spacy.util.minibatch(docs, 32):
                nlp.update(batch, sgd=optimiser)

        passes = [timed(one_pass)[1] for _ in range(8)]
        return preparing + median(passes)

    def tag(self, texts):
        return [
            Prediction(
                doc.text, [PredictedSpan(e.start_char, e.end_char, e.label_, e.text, 1) for e in doc.ents]
            )
            for doc in self._nlp.pipe(texts)
        ]
