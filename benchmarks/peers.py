"""CRFsuite and Vowpal Wabbit as taggers, through their Python APIs.

Both get our tokens, and the same features: the words at -3 to +3, three word pairs, a prefix, two
suffixes and the count of digits. Neither predicts the intent.
"""

import tempfile
from pathlib import Path

import pycrfsuite
import vowpalwabbit

from slotstream.taggers.labels import Labels
from slotstream.tokens import spans_from_tags, tokenise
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


class Peer:
    def train(self, examples):
        labels = Labels()
        labels.extend(examples)
        self._names = ["O", *(f"{prefix}-{slot}" for slot in labels.slots for prefix in "BI")]
        tokens = [tokenise(example.text) for example in examples]
        self._fit([(features(e.text, t), labels.tags(e, t)) for e, t in zip(examples, tokens, strict=True)])

    def tag(self, texts):
        predictions = []
        for text in texts:
            tokens = tokenise(text)
            spans = spans_from_tags(tokens, self._tags(features(text, tokens)))
            predictions.append(
                Prediction(text, [PredictedSpan(*s, text[s.start : s.end], 1.0) for s in spans])
            )
        return predictions


class Crfsuite(Peer):
    """The averaged perceptron, 10 iterations."""

    def _fit(self, sequences):
        trainer = pycrfsuite.Trainer("ap", {"max_iterations": 10}, verbose=False)
        for items, tags in sequences:
            trainer.append(items, [self._names[tag] for tag in tags])
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(path := str(Path(folder, "model")))
            self._tagger = pycrfsuite.Tagger()
            self._tagger.open(path)

    def _tags(self, items):
        return self._tagger.tag(items)


class VowpalWabbit(Peer):
    """`--search_task sequence`, 3 passes."""

    def _fit(self, sequences):
        options = f"--search {len(self._names)} --search_task sequence --bit_precision 24 --quiet"
        self._model = vowpalwabbit.Workspace(options)
        lines = [
            [f"{tag + 1} | {' '.join(item)}" for item, tag in zip(*each, strict=True)] for each in sequences
        ]
        for sequence in lines * 3:
            self._model.learn(sequence)

    def _tags(self, items):
        examples = self._model.parse([f"| {' '.join(item)}" for item in items])
        self._model.predict(examples)  # It returns only the first token's tag.
        tags = [self._names[example.get_multiclass_prediction() - 1] for example in examples]
        self._model.finish_example(examples)
        return tags
