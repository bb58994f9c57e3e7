"""Number slots and intents as they arrive, and turn spans into CRF tags and back."""

from collections.abc import Iterable, Sequence

from slotstream.taggers.crf import Floats
from slotstream.tokens import Offsets, token_ranges
from slotstream.utterance import PredictedSpan, Prediction, Utterance

UNKNOWN = -1


class Labels:
    def __init__(self, slots: Iterable[str] = (), intents: Iterable[str] = ()) -> None:
        self.slots = {name: number for number, name in enumerate(slots)}
        self.intents = {name: number for number, name in enumerate(intents)}

    def to_dict(self) -> dict[str, list[str]]:
        return {"slots": list(self.slots), "intents": list(self.intents)}

    @property
    def tag_count(self) -> int:
        return 2 * len(self.slots) + 1

    def extend(self, examples: Iterable[Utterance]) -> None:
        for example in examples:
            for span in example.spans or ():
                self.slots.setdefault(span.label, len(self.slots))
            if example.intent is not None:
                self.intents.setdefault(example.intent, len(self.intents))

    def tags(self, example: Utterance, tokens: Sequence[Offsets]) -> list[int]:
        if example.spans is None:
            return [UNKNOWN] * len(tokens)
        tags = [0] * len(tokens)
        for first, stop, label in token_ranges(tokens, example.spans):
            begin = 2 * self.slots[label] + 1
            tags[first:stop] = [begin] + [begin + 1] * (stop - first - 1)
        return tags

    def intent(self, example: Utterance) -> int:
        return UNKNOWN if example.intent is None else self.intents[example.intent]

    def add_intents(self, predictions: Sequence[Prediction], chances: Floats) -> None:
        """Give each prediction the likeliest intent of its row."""
        names, best = list(self.intents), chances.astype(float).max(1).round(4)
        for prediction, intent, chance in zip(
            predictions, chances.argmax(1).tolist(), best.tolist(), strict=True
        ):
            prediction.intent, prediction.intent_confidence = names[intent], chance

    def add_spans(
        self,
        predictions: Sequence[Prediction],
        tokens: Sequence[Sequence[Offsets]],
        decoded: Iterable[tuple[int, int, int, int, float]],
    ) -> None:
        """Write the result of `crf.decode` into the predictions of the same utterances."""
        names = list(self.slots)
        for index, first, last, slot, confidence in decoded:
            start, end = tokens[index][first][0], tokens[index][last][1]
            value = predictions[index].text[start:end]
            predictions[index].spans.append(
                PredictedSpan(start, end, names[slot], value, round(confidence, 4))
            )
