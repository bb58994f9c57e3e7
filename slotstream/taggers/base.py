"""What every tagger does around its own model: it numbers labels, respells typos and places spans' edges."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slotstream.lists.catalogue import Catalogue
from slotstream.lists.listing import Listing
from slotstream.taggers import Progress, Recipe, Snapshot, asides
from slotstream.taggers.batching import chunks
from slotstream.taggers.edges import Edges
from slotstream.taggers.hints import Hinter
from slotstream.taggers.labels import Labels
from slotstream.taggers.speller import Speller
from slotstream.taggers.variation import some_varied
from slotstream.utterance import Prediction, Query, Utterance

Arrays = dict[str, NDArray[Any]]

_CHARACTERS_AT_ONCE = 300_000
_USUAL_CHARACTERS, _REPEATED_CHARACTERS = 200, 20_000
"""An update repeats new labels and fixes hundreds of times. A long text gets only the repeats that fit."""


class Asking(NamedTuple):
    """The options of `Tagger.tag`, and what gives the lists' hints."""

    cache: bool = False
    top: int = 0
    hinter: Hinter | None = None


def blanks_for(queries: Iterable[str | Query | Utterance]) -> list[Prediction]:
    return [
        Prediction(each, []) if isinstance(each, str) else Prediction(each.text, [], expects=each.expects)
        for each in queries
    ]


class BaseTagger(ABC):
    def __init__(self, recipe: Recipe, seed: int, lexicon: Sequence[str] = ()) -> None:
        """The words of the `lexicon` are never taken for typos."""
        self.recipe, self._random = recipe, np.random.default_rng(seed)
        self.fold_f1: list[float] = []
        self.listing: Listing | None = None
        self._labels, self._edges, self._speller = Labels(), Edges(), Speller.knowing(lexicon)

    @abstractmethod
    def _train(self, examples: Sequence[Utterance], progress: Progress, fold: int | None) -> None: ...

    @abstractmethod
    def _learn(self, examples: Sequence[Utterance]) -> None: ...

    @abstractmethod
    def _fill_in(self, predictions: list[Prediction], asking: Asking) -> None:
        """Give each its spans, of whole tokens, and its intent. No text is blank."""

    @abstractmethod
    def _weights(self) -> tuple[dict[str, Any], Arrays]: ...

    @abstractmethod
    def _restore(self, config: dict[str, Any], arrays: Arrays) -> None:
        """Take up these, without changing anything that is shared with the tagger that this is a copy of."""

    def train(
        self, examples: Sequence[Utterance], progress: Progress | None = None, fold: int | None = None
    ) -> None:
        self._labels, self._edges, self._speller, self.fold_f1 = (
            Labels(),
            Edges(),
            self._speller.restored(),
            [],
        )
        self._train(self._admit(examples), progress or (lambda _: None), fold)

    def learn(self, examples: Sequence[Utterance]) -> None:
        examples = self._admit(_with_fewer_long_repeats(examples))
        self._learn(some_varied(examples, self._random))

    def tag(
        self,
        queries: Sequence[str | Query | Utterance],
        *,
        cache: bool = False,
        top: int = 0,
    ) -> list[Prediction]:
        listing = self.listing if self.listing and self.listing.finds_spans else None
        hinter, spared = (listing.hints, listing.listed_places) if listing else (None, None)
        predictions, asking = blanks_for(queries), Asking(cache, top, hinter)
        for chunk in chunks((each for each in predictions if each.text.strip()), _CHARACTERS_AT_ONCE):
            if self.recipe.is_first_edition:
                self._fill_in(chunk, asking)
            else:
                with self._speller.respelling(chunk, spared), asides.with_cores(chunk) as both:
                    self._fill_in(both, asking)
                self._edges.place(chunk, self._labels)
            if listing:
                listing.add_unlearned(chunk)
        return predictions

    def slot_names(self) -> list[str]:
        return list(dict.fromkeys(map(str.strip, self._labels.slots)))

    def snapshot(self) -> Snapshot:
        config, arrays = self._weights()
        config |= {"labels": self._labels.to_dict(), "edges": self._edges.to_list(), "fold_f1": self.fold_f1}
        return Snapshot(
            self.recipe, config | {"letters": self._speller.letters}, arrays | {"words": self._speller.words}
        )

    def restored(self, snapshot: Snapshot) -> Self:
        twin, config, arrays = copy.copy(self), snapshot.config, dict(snapshot.arrays)
        twin._labels, twin.fold_f1 = Labels(**config["labels"]), config.get("fold_f1", [])
        twin._edges = Edges(*config.get("edges", ()))
        twin._speller = self._speller.restored(arrays.pop("words", ()), config.get("letters", ()))
        twin.listing = None
        twin._restore(config, arrays)
        return twin

    def with_lists(self, lists: Catalogue) -> Self:
        twin = copy.copy(self)
        twin.listing = Listing(lists, self._labels, self._speller) if lists.parts else None
        return twin

    def _admit(self, examples: Sequence[Utterance]) -> Sequence[Utterance]:
        examples = self._labels.admit(examples)
        self._edges.learn(examples, self._labels.slots)
        for chunk in chunks(examples, _CHARACTERS_AT_ONCE):
            self._speller.learn([each.text for each in chunk])
        return examples


def _with_fewer_long_repeats(examples: Sequence[Utterance]) -> list[Utterance]:
    kept, used = [], Counter[str]()
    for each in examples:
        if (
            used[each.text] + len(each.text) <= max(_REPEATED_CHARACTERS, len(each.text))
            or len(each.text) <= _USUAL_CHARACTERS
        ):
            kept.append(each)
            used[each.text] += len(each.text)
    return kept
