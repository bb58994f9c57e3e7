"""The served checkpoint of a state folder, ready to tag."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from slotstream import taggers
from slotstream.calibration import Calibration
from slotstream.checkpoints import Checkpoint, Checkpoints
from slotstream.events import checked_queries
from slotstream.pins import Pins
from slotstream.taggers import Tagger
from slotstream.utterance import Prediction, Query


@dataclass(frozen=True)
class Model:
    """One version, which never changes. It may be shared between threads."""

    state: Path
    version: int
    tagger: Tagger
    pins: Pins
    calibration: Calibration

    @classmethod
    def of(cls, state: Path, version: int, checkpoint: Checkpoint, like: Tagger | None = None) -> "Model":
        tagger = taggers.restore(checkpoint.snapshot, state, like)
        return cls(
            state,
            version,
            tagger.with_lists(checkpoint.lists) if checkpoint.lists else tagger,
            Pins.from_arrays(checkpoint.pins),
            Calibration(**checkpoint.calibration or {}),
        )

    @classmethod
    def served_by(cls, state: Path, like: Tagger | None = None, *, fall_back: bool = True) -> "Model":
        """If the served checkpoint is damaged, the one before it stands in, with a logged warning."""
        return cls.of(state, *Checkpoints(state).read_served(fall_back=fall_back), like)

    @classmethod
    def kept_by(cls, state: Path, version: int) -> "Model":
        return cls.of(state, version, Checkpoints(state).read_kept(version))

    def tag(
        self, texts: Iterable[str | Query], *, expects: Iterable[str] = (), top: int = 0
    ) -> list[Prediction]:
        """`expects` names the slots that the assistant has just asked for, unless a text has its own.

        `top` is how many intents to rank.
        """
        if top < 0:
            raise ValueError("`top` cannot be negative")
        predictions = self.tagger.tag(checked_queries(texts, expects), top=top)
        self.calibration.apply(predictions)
        self.pins.overrule(predictions)
        if self.tagger.listing:
            self.tagger.listing.add_canonicals(predictions)
        for prediction in predictions:
            prediction.version = self.version
        return predictions

    def warmed(self) -> "Model":
        """Load the compiled code now, so that the first query does not wait for it."""
        self.tag(["warm up"])
        return self

    def latest(self) -> "Model":
        """The version that the folder is serving now. Cheap when that is still this one."""
        if Checkpoints(self.state).pointer().version == self.version:
            return self
        return self.served_by(self.state, like=self.tagger, fall_back=False)
