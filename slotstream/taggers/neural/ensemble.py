"""How the networks of an ensemble share one snapshot."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from slotstream.taggers import Snapshot

_Array = TypeVar("_Array")


def named_together(networks: Sequence[Mapping[str, _Array]]) -> dict[str, _Array]:
    """The first network's arrays keep their names, so a single network is an ensemble of one.

    >>> named_together([{"bias": 1}, {"bias": 2}])
    {'bias': 1, 'bias@1': 2}
    """
    return {
        f"{name}@{number}" if number else name: array
        for number, arrays in enumerate(networks)
        for name, array in arrays.items()
    }


def named_apart(arrays: Mapping[str, _Array]) -> list[dict[str, _Array]]:
    networks: dict[int, dict[str, _Array]] = {}
    for key, array in arrays.items():
        name, _, number = key.partition("@")
        networks.setdefault(int(number or 0), {})[name] = array
    return [networks[number] for number in sorted(networks)]


def joined(folds: Sequence[Snapshot]) -> Snapshot:
    """Put together the folds that were trained apart."""
    if len(folds) == 1:
        return folds[0]
    config = folds[0].config | {"fold_f1": [score for fold in folds for score in fold.config["fold_f1"]]}
    networks = [each for fold in folds for each in named_apart(fold.arrays)]
    return Snapshot(folds[0].recipe, config, named_together(networks))
