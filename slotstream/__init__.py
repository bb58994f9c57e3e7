"""Keeps a slot-filling model current from a stream of labelled utterances."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from slotstream.errors import NoModel, SlotstreamError
from slotstream.utterance import PredictedSpan, Prediction, Query, RankedIntent

if TYPE_CHECKING:
    from slotstream.model import Model

__all__ = ["NoModel", "PredictedSpan", "Prediction", "Query", "RankedIntent", "SlotstreamError", "load"]


def load(state: str | PathLike[str]) -> "Model":
    """Open the model that a state folder is serving. No daemon and no network are needed."""
    from slotstream.model import Model  # Imported late, so that `--help` stays quick.

    return Model.served_by(Path(state).absolute())
