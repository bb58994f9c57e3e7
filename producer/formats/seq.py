"""A folder with tokens in `seq.in`, tags in `seq.out` and perhaps intents in `label`, line for line."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from producer.formats.source import Found
from slotstream.errors import SlotstreamError


def read(folder: Path) -> Iterator[Found]:
    paths = [folder / "seq.in", folder / "seq.out"] + [folder / "label"] * (folder / "label").exists()
    lengths = [_last_filled_line(path) for path in paths]
    if len(set(lengths)) > 1:
        found = ", ".join(f"{path.name} has {length}" for path, length in zip(paths, lengths, strict=True))
        raise SlotstreamError(f"the files in {folder} must match line for line, but {found} lines")
    with ExitStack() as stack:
        files = [stack.enter_context(path.open(encoding="utf-8-sig")) for path in paths]
        for number, (words, tags, *intent) in enumerate(zip_longest(*files, fillvalue=""), 1):
            if words.strip() or tags.strip():
                yield number, {"tokens": words.split(), "tags": tags.split(), "intent": "".join(intent)}


def _last_filled_line(path: Path) -> int:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return max((number for number, line in enumerate(file, 1) if line.strip()), default=0)
    except UnicodeDecodeError as error:
        raise SlotstreamError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
