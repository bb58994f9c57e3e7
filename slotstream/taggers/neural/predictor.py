"""Tagging with one frozen network, or with the average of several."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from slotstream.taggers import crf
from slotstream.taggers.base import Asking
from slotstream.taggers.batching import chunks, within
from slotstream.taggers.compiled import Floats
from slotstream.taggers.familiarity import Familiarity
from slotstream.taggers.hints import hints_for
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.features import CHARACTERS_AT_ONCE, FeatureCache, Features
from slotstream.taggers.neural.network import Network
from slotstream.taggers.neural.parallel import for_each
from slotstream.taggers.neural.prototypes import Advice
from slotstream.utterance import OUT_OF_SCOPE, Prediction

_TOKENS_AT_ONCE = 1024


class Predictor:
    """The CRF decodes the mean of the networks' scores, so the spans are valid however they disagree."""

    def __init__(
        self,
        networks: Sequence[Network],
        labels: Labels,
        features: FeatureCache,
        advice: Advice | None,
        familiarity: Familiarity,
    ) -> None:
        self._labels, self._features = labels, features
        self._advice, self._familiarity = advice, familiarity
        self._networks = [network.frozen() for network in networks]
        scarcity = advice.need_for_slots if advice else 1.0
        self._says = np.array(
            [scarcity + (1 - scarcity) * each.say_on_much_data for each in networks], np.float32
        )
        self._links = crf.links(
            self._mean([each.transitions.data.float().cpu().numpy() for each in networks])
        )

    def fill_in(self, predictions: Sequence[Prediction], asking: Asking) -> None:
        ranked = sorted(predictions, key=lambda each: len(each.text))  # Less padding, where there is any.
        if asking.cache:
            self._predict_from_cache(asking, ranked)
        else:
            for_each(partial(self._predict_afresh, asking), list(chunks(ranked, CHARACTERS_AT_ONCE)))

    def _mean(self, scores: Sequence[Floats]) -> Floats:
        return scores[0] if len(scores) == 1 else np.tensordot(self._says / self._says.sum(), scores, 1)

    def _predict_from_cache(self, asking: Asking, predictions: list[Prediction]) -> None:
        encoded = self._features.get([prediction.text for prediction in predictions])

        def predict(batch: list[int]) -> None:
            self._predict(
                asking, [predictions[i] for i in batch], self._features.joined([encoded[i] for i in batch])
            )

        for_each(predict, within(list(range(len(encoded))), list(map(len, encoded)), _TOKENS_AT_ONCE))

    def _predict_afresh(self, asking: Asking, predictions: list[Prediction]) -> None:
        self._predict(
            asking, predictions, self._features.compute([prediction.text for prediction in predictions])
        )

    @torch.inference_mode()
    def _predict(self, asking: Asking, predictions: list[Prediction], features: Features) -> None:
        tags, intents = (
            torch.from_numpy(self._mean(each))
            for each in zip(*(network(features) for network in self._networks), strict=True)
        )
        if self._advice:
            tags, intents = self._advice.joined(features, tags, intents)
        hints = hints_for(predictions, features.offsets, features.bounds, self._labels, asking.hinter)
        hints.add_to(tags.numpy())
        spans = crf.decode(tags.numpy(), self._links, features.bounds)
        self._labels.add_spans(predictions, features.offsets, spans)
        self._labels.add_intents(predictions, chances := intents.softmax(1).numpy(), asking.top)
        if self._advice and self._advice.sentences:
            closeness = self._advice.sentences.closeness(
                features.sentences(), self._labels.intents.get(OUT_OF_SCOPE)
            )
            vouched = hints.vouched_shares(spans, features.bounds)
            self._familiarity.fill_in(predictions, closeness.numpy(), chances, vouched)
