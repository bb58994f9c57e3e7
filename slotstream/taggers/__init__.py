"""The contract that every tagger meets, and how to find one by name."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from slotstream.errors import SlotstreamError
from slotstream.taggers.recipe import DEFAULTS
from slotstream.taggers.recipe import Recipe as Recipe
from slotstream.utterance import Prediction, Query, Span, Utterance

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from slotstream.lists.catalogue import Catalogue
    from slotstream.lists.listing import Listing

Progress = Callable[[float], None]
"""Called often during a full training, with the share that is done."""


class Snapshot(NamedTuple):
    """All that a tagger has learned, as JSON values and arrays. Later learning does not change it."""

    recipe: Recipe
    config: dict[str, Any]
    arrays: "dict[str, NDArray[Any]]"


class Tagger(Protocol):
    recipe: Recipe
    fold_f1: list[float]
    """The F1 of each network of an ensemble on the fold that it was not trained on."""
    listing: "Listing | None"

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        """Know nothing yet. Pretrained files are read from the `state` folder."""

    def train(
        self, examples: Sequence[Utterance], progress: Progress | None = None, fold: int | None = None
    ) -> None:
        """Forget everything, then train fully: every fold of the recipe, or just this one."""

    def learn(self, examples: Sequence[Utterance]) -> None:
        """Make one pass, growing to take new slots and intents."""

    def tag(
        self,
        queries: Sequence[str | Query | Utterance],
        *,
        cache: bool = False,
        top: int = 0,
    ) -> list[Prediction]:
        """Return sorted spans that do not overlap, and an intent if any was learned, or the `top` few.

        `cache` says that these texts will come back, so work on them is worth keeping. Without it the
        call changes nothing, and is safe on another thread while a copy of this tagger learns.
        """

    def slot_names(self) -> list[str]: ...

    def uncache(self, texts: Sequence[str]) -> None:
        """Drop all work on these texts that was kept, by this tagger or a copy of it."""

    def snapshot(self) -> Snapshot: ...

    def restored(self, snapshot: Snapshot) -> Self:
        """Return a separate tagger that knows `snapshot`, sharing only what is frozen with this one."""

    def with_lists(self, lists: "Catalogue") -> Self:
        """The same weights, only for tagging, and helped by these lists. A `restored` tagger has none."""


def create(recipe: Recipe, state: Path, seed: int = 0) -> Tagger:
    """An untrained tagger. Its encoder is fetched into the `state` folder if it is not there yet.

    The imports are late, so that choosing one tagger never loads another's libraries.
    """
    if recipe.tagger not in DEFAULTS:
        raise SlotstreamError(f"unknown tagger {recipe.tagger!r}; choose from {', '.join(DEFAULTS)}")
    if recipe.tagger == "linear":
        from slotstream.taggers.linear.tagger import LinearTagger

        return LinearTagger(recipe, state, seed)
    fetch_encoder(recipe, state)
    if recipe.tagger == "rnn":
        from slotstream.taggers.neural.rnn.tagger import RnnTagger

        return RnnTagger(recipe, state, seed)
    from slotstream.taggers.neural.transformer.tagger import TransformerTagger

    return TransformerTagger(recipe, state, seed)


def fetch_encoder(recipe: Recipe, state: Path) -> None:
    from slotstream.taggers.neural.encoder.loading import fetch_if_missing

    fetch_if_missing(recipe, state)


def restore(snapshot: Snapshot, state: Path, like: Tagger | None = None) -> Tagger:
    """Spares loading the encoder again if `like` has the same recipe."""
    base = like if like and like.recipe == snapshot.recipe else create(snapshot.recipe, state)
    return base.restored(snapshot)


def warm_up(tagger: Tagger) -> None:
    """Load the compiled code, which takes a second or more, so that the first event does not wait for it."""
    from slotstream.lists.catalogue import Catalogue, Part
    from slotstream.lists.segment import Item, Kind, Segment

    copy = tagger.restored(tagger.snapshot())
    copy.learn([Utterance("warm up", (Span(0, 4, "slot"),), "intent")])
    lists = Catalogue([Part(Segment.of([1], [Item(1, "slot", Kind.VALUE, "warm")]), 1)])
    copy.with_lists(lists).tag(["warm up"], cache=True)
