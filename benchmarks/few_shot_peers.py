"""SetFit and Rasa's DIET as taggers, each set up as its own docs advise, with their telemetry off."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from slotstream.taggers import Recipe
from slotstream.utterance import PredictedSpan, Prediction

_PIPELINE = [  # What `rasa init` suggests, without the parts that choose responses.
    {"name": "WhitespaceTokenizer"},
    {"name": "RegexFeaturizer"},
    {"name": "LexicalSyntacticFeaturizer"},
    {"name": "CountVectorsFeaturizer"},
    {"name": "CountVectorsFeaturizer", "analyzer": "char_wb", "min_ngram": 1, "max_ngram": 4},
]
_PARSE = """
import asyncio, json, sys
from rasa.core.agent import Agent
agent = Agent.load("model.tar.gz")
answers = [asyncio.run(agent.parse_message(text)) for text in json.load(sys.stdin)]
json.dump(answers, open("answers.json", "w"))
"""


class Diet:
    """Rasa 3.6 needs Python 3.10, so `RASA_PYTHON` names the interpreter of an environment that has it."""

    def __init__(self, seed):
        self._seed, self._folder = seed, tempfile.TemporaryDirectory()

    def train(self, examples):
        rows = [
            {
                "text": each.text,
                "intent": each.intent,
                "entities": [
                    {"start": start, "end": end, "entity": slot, "value": each.text[start:end]}
                    for start, end, slot in each.spans or ()
                ],
            }
            for each in examples
        ]
        diet = {
            "name": "DIETClassifier",
            "epochs": 100,
            "constrain_similarities": True,
            "random_seed": self._seed,
        }
        self._path("nlu.json").write_text(json.dumps({"rasa_nlu_data": {"common_examples": rows}}))
        self._path("config.yml").write_text(
            json.dumps({"recipe": "default.v1", "language": "en", "pipeline": [*_PIPELINE, diet]})
        )
        self._run(
            "-m", "rasa", "train", "nlu", "--nlu", "nlu.json", "--out", ".", "--fixed-model-name", "model"
        )

    def tag(self, texts):
        self._run("-c", _PARSE, input=json.dumps(texts))
        return [
            Prediction(
                text,
                [
                    PredictedSpan(e["start"], e["end"], e["entity"], e["value"], 1.0)
                    for e in found["entities"]
                ],
                found["intent"]["name"],
            )
            for text, found in zip(texts, json.loads(self._path("answers.json").read_text()), strict=True)
        ]

    def _path(self, name):
        return Path(self._folder.name, name)

    def _run(self, *arguments, input=""):
        command, environment = (
            [os.environ["RASA_PYTHON"], *arguments],
            os.environ | {"RASA_TELEMETRY_ENABLED": "false"},
        )
        done = subprocess.run(
            command, cwd=self._folder.name, env=environment, input=input, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-3000:])


class SetFit:
    """On the whole of our default encoder: one epoch of 20 pairs each way for an example, then a regression.

    Every pair, its default, is meant for a few examples a class: 1,000 examples would make a million pairs.
    """

    def __init__(self, seed):
        self._seed = seed

    def train(self, examples):
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import datasets
        import setfit
        from sentence_transformers import SentenceTransformer
        from sklearn.linear_model import LogisticRegression

        self._model = setfit.SetFitModel(SentenceTransformer(Recipe.encoder), LogisticRegression())
        data = datasets.Dataset.from_list([{"text": each.text, "label": each.intent} for each in examples])
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
            settings = setfit.TrainingArguments(folder, num_iterations=20, seed=self._seed, **quiet)
            setfit.Trainer(self._model, settings, train_dataset=data).train()

    def tag(self, texts):
        return [
            Prediction(text, [], str(intent))
            for text, intent in zip(texts, self._model.predict(texts), strict=True)
        ]
