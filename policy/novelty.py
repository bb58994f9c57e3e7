"""Whether events differ from the model because their texts are of a new kind.

New labels on new texts can be learned beside the old. New labels on familiar texts contradict them. So the
texts are set among trusted ones that have the label which the model gave, to see if they keep to themselves.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np

_NEIGHBOURS = 5


def apartness(disputed: Sequence[Collection[Hashable]], trusted: Sequence[Collection[Hashable]]) -> float:
    """The share of texts whose nearest neighbours are on their own side: 0.5 if the two sides are alike.

    Each text is a set of features, and the sides are of one size.
    """
    texts = [*disputed, *trusted]
    counts = Counter(feature for text in texts for feature in text)
    columns = {feature: n for n, feature in enumerate(each for each, count in counts.items() if count > 1)}
    vectors = np.zeros((len(texts), len(columns)), np.float32)
    for row, text in enumerate(texts):
        vectors[row, [columns[feature] for feature in text if feature in columns]] = 1
    vectors *= np.sqrt(np.log(len(texts) / vectors.sum(0) + 1))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, 0)
    nearest = np.argsort(-likeness, axis=1)[:, :_NEIGHBOURS]
    sides = np.where(np.arange(len(texts)) < len(disputed), 1, -1)
    votes = (np.take_along_axis(likeness, nearest, axis=1) * sides[nearest]).sum(1)
    return float(np.mean(np.sign(votes * sides) + 1) / 2)


def is_novel(
    disputed: Sequence[Collection[Hashable]],
    trusted: Sequence[Collection[Hashable]],
    *,
    strictly: bool = False,
) -> bool:
    """`strictly` asks for more, where chance or the way that the texts were picked could set them apart.

    >>> alarms, songs = ([{word, n % 3} for n in range(20)] for word in ("alarm", "song"))
    >>> is_novel(songs, alarms), is_novel(alarms, alarms)
    (True, False)
    """
    least, deviations = (0.68, 3) if strictly else (0.58, 1.8)
    by_chance = 0.5 + deviations * math.sqrt(0.25 / (len(disputed) + len(trusted)))
    return apartness(disputed, trusted) >= max(least, by_chance)
