"""Choose among files, folders or sheets that are named for a dataset's splits."""

import re
from collections.abc import Sequence

from producer.formats.names import SPLITS, split_named
from producer.formats.reading import Reading
from slotstream.errors import SlotstreamError

_SHARD_AND_SUFFIX = re.compile(r"([_-]\d+(-of-\d+)?(-[0-9a-f]+)?)?(\..*)?$")


def among(names: Sequence[str], reading: Reading) -> dict[str, str]:
    """The split of each name that has one, as `train_0.json` and `train-00000-of-00001.parquet` have.

    One such as `atis.train.iob` counts only beside another split, since it could be about trains.
    """
    known = {*SPLITS, *map(split_named, reading.splits)}
    whole = {name: split_named(_SHARD_AND_SUFFIX.sub("", name, count=1)) for name in names}
    if found := {name: split for name, split in whole.items() if split in known}:
        return found
    words = {name: map(split_named, re.findall(r"[a-z]+", name.casefold())) for name in names}
    found = {name: split for name in names for split in words[name] if split in known}
    return found if len(set(found.values())) > 1 else {}


def chosen(place: str, names: Sequence[str], reading: Reading) -> list[str]:
    """Those of the wanted splits, in that order. Empty if the names are not of splits."""
    found = among(names, reading)
    wanted = [
        name
        for split in dict.fromkeys(map(split_named, reading.splits))
        for name in found
        if found[name] == split
    ]
    if found and not wanted:
        has = ", ".join(sorted(set(found.values())))
        raise SlotstreamError(
            f"{place} has no split named {' or '.join(reading.splits)}, only {has}; give --split"
        )
    return wanted
