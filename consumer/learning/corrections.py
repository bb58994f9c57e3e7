"""The newest corrections, watched so that the model goes on tagging their texts the corrected way."""

from consumer.store.examples import Examples
from slotstream.scoring import is_right
from slotstream.taggers import Tagger
from slotstream.utterance import Utterance

WATCHED = 300


class Corrections:
    def __init__(self, examples: Examples, position: int) -> None:
        self._examples = examples
        self._watched = examples.corrections(0, position, WATCHED)
        self.stubborn: list[int] = []
        """Those that one pass did not teach. Every later pass repeats them."""

    def take(self, after: int, up_to: int) -> None:
        self._watched += self._examples.corrections(after, up_to)

    def unlearned(self, tagger: Tagger) -> dict[int, Utterance]:
        """Where two give one text different labels, the newer counts."""
        if not self._watched:
            return {}
        found = self._examples.for_rehearsal(self._watched)
        newest = {utterance.text: example for example, utterance in found.items()}
        answers = zip(newest.values(), tagger.tag(list(newest), cache=True), strict=True)
        wrong = {
            example: found[example] for example, answer in answers if not is_right(found[example], answer)
        }
        self._watched = sorted({*sorted(newest.values())[-WATCHED:], *wrong})
        self.stubborn = sorted({*self.stubborn, *wrong}.intersection(self._watched))
        return wrong

    def give_up(self, examples: list[int]) -> None:
        """They stay among the training data like any other example."""
        self._watched = sorted(set(self._watched).difference(examples))
        self.stubborn = sorted(set(self.stubborn).difference(examples))
