"""The contract that every tagger meets, and how to find one by name."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from slotstream.errors import SlotstreamError
from slotstream.taggers.recipe import Recipe as Recipe
from slotstream.utterance import Prediction, Utterance

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Named rather than imported, so that choosing one tagger never loads another's libraries.
TAGGERS = {
    "rnn": "slotstream.taggers.rnn:RnnTagger",
    "linear": "slotstream.taggers.linear:LinearTagger",
    "transformer": "slotstream.taggers.transformer:TransformerTagger",
}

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
    """The F1 of each member of an ensemble on the fold that it was not trained on."""

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        """Know nothing yet. Pretrained files are kept under the `state` folder."""

    def train(
        self, examples: Sequence[Utterance], progress: Progress | None = None, fold: int | None = None
    ) -> None:
        """Forget everything, then train fully: every fold of the recipe, or just this one."""

    def learn(self, examples: Sequence[Utterance]) -> None:
        """Make one pass, growing to take new slots and intents."""

    def tag(self, texts: Sequence[str], *, again: bool = False) -> list[Prediction]:
        """Return sorted spans that do not overlap, and an intent if any was learned.

        `again` says that these texts will come back, so work on them is worth keeping. Without it the
        call changes nothing, and is safe on another thread while a copy of this tagger learns.
        """

    def uncache(self, texts: Sequence[str]) -> None:
        """Drop all work on these texts that was kept, by this tagger or a copy of it."""

    def snapshot(self) -> Snapshot: ...

    def restored(self, snapshot: Snapshot) -> Self:
        """Return a separate tagger that knows `snapshot`, sharing only what is frozen with this one."""


def create(recipe: Recipe, state: Path, seed: int = 0) -> Tagger:
    if recipe.tagger not in TAGGERS:
        raise SlotstreamError(f"unknown tagger {recipe.tagger!r}; choose from {', '.join(TAGGERS)}")
    module, _, name = TAGGERS[recipe.tagger].partition(":")
    tagger: Tagger = getattr(import_module(module), name)(recipe, state, seed)
    return tagger


def restore(snapshot: Snapshot, state: Path, like: Tagger | None = None) -> Tagger:
    """Spares loading the encoder again if `like` has the same recipe."""
    base = like if like and like.recipe == snapshot.recipe else create(snapshot.recipe, state)
    return base.restored(snapshot)
