"""Which texts are kept out of training, so that the score on them is honest."""

from collections.abc import Iterable

import numpy as np

from policy.reservoir import Reservoir
from policy.settings import Settings

HELD_OUT_SHARE = 0.1
FIRST_EXAMPLES = 200
FIRST_OF_A_LABEL = 5


def new_reservoir(settings: Settings) -> Reservoir[int]:
    share = HELD_OUT_SHARE if settings.holds_out else 1.0
    return Reservoir(settings.reservoir, np.random.default_rng(settings.seed), share, settings.recent)


def too_scarce_to_hold(examples: int, examples_per_label: Iterable[int]) -> bool:
    """Whether a new example is needed for learning, given how many are stored in all and with its labels."""
    return examples < FIRST_EXAMPLES or min(examples_per_label, default=FIRST_OF_A_LABEL) < FIRST_OF_A_LABEL
