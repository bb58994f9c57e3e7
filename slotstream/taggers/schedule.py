"""Learning-rate schedules."""

import math


def warmup_cosine(done: float, warmup: float = 0.1) -> float:
    """The share of the peak rate to use when `done` of the training is over.

    >>> [round(warmup_cosine(done), 2) for done in (0.05, 0.1, 0.55, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    """
    if done < warmup:
        return done / warmup
    return (1 + math.cos(math.pi * (done - warmup) / (1 - warmup))) / 2
