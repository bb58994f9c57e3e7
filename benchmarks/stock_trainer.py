"""Token classification with Hugging Face's stock `Trainer`, in float32. It does not learn the intent."""

import tempfile
from itertools import pairwise

import torch
import transformers

from benchmarks.training import tag_names
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.schedule import BATCH
from slotstream.taggers.tokeniser import tokenise
from slotstream.tags import spans_from_tags
from slotstream.utterance import PredictedSpan, Prediction

_IGNORED = -100


class StockTrainer:
    """Each word's first piece takes its tag. A batch is padded to its longest text."""

    def __init__(self, encoder, epochs, rate, seed):
        self._encoder, self._tokenizer = encoder, transformers.AutoTokenizer.from_pretrained(encoder)
        self._settings = {"num_train_epochs": epochs, "learning_rate": rate, "seed": seed}

    def train(self, examples):
        labels, texts = Labels(), [example.text for example in examples]
        labels.extend(examples)
        self._names = tag_names(labels)
        offsets, bounds, *_ = tokenise(texts)
        tags, rows = labels.tags(examples, offsets, bounds).tolist(), []
        for text, (first, stop) in zip(texts, pairwise(bounds), strict=True):
            pieces, firsts = self._split(text, offsets[first:stop])
            gold = dict(zip(firsts, tags[first:stop], strict=True))
            rows.append(
                {"input_ids": pieces, "labels": [gold.get(at, _IGNORED) for at in range(len(pieces))]}
            )
        transformers.set_seed(self._settings["seed"])
        self._model = transformers.AutoModelForTokenClassification.from_pretrained(
            self._encoder, num_labels=len(self._names)
        )
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=BATCH,
                warmup_steps=0.1,
                save_strategy="no",
                logging_strategy="no",
                report_to="none",
                disable_tqdm=True,
                use_cpu=True,
                **self._settings,
            )
            collator = transformers.DataCollatorForTokenClassification(self._tokenizer)
            transformers.Trainer(self._model, arguments, collator, rows).train()

    @torch.inference_mode()
    def tag(self, texts):
        self._model.eval()
        return list(map(self._predict, texts))

    def _predict(self, text):
        tokens = tokenise([text]).offsets.tolist()
        pieces, firsts = self._split(text, tokens)
        tags = self._model(torch.tensor([pieces])).logits[0, firsts].argmax(1).tolist()
        spans = spans_from_tags(tokens, [self._names[tag] for tag in tags])
        return Prediction(text, [PredictedSpan(*span, text[span.start : span.end], 1.0) for span in spans])

    def _split(self, text, tokens):
        encoded = self._tokenizer([text[start:end] for start, end in tokens], is_split_into_words=True)
        return encoded["input_ids"], [encoded.word_to_tokens(word).start for word in range(len(tokens))]
