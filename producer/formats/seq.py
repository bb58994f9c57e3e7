"""A folder with tokens in `seq.in`, tags in `seq.out` and intents in `label`, line for line."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from zipfile import Path as ZipPath

from producer.formats.source import Found
from producer.formats.tokens import text_of
from slotstream.errors import SlotstreamError

FILES = "seq.in", "seq.out", "label"


def read(folder: Path | ZipPath) -> Iterator[Found]:
    paths = [folder / name for name in FILES if (folder / name).exists()]
    lengths = [_last_filled_line(path) for path in paths]
    if len(set(lengths)) > 1:
        found = ", ".join(f"{path.name} has {length}" for path, length in zip(paths, lengths, strict=True))
        raise SlotstreamError(f"the files in {folder} must match line for line, but {found} lines")
    with ExitStack() as stack:
        files = [stack.enter_context(path.open(encoding="utf-8-sig")) for path in paths]
        for number, lines in enumerate(zip_longest(*files, fillvalue=""), 1):
            given = {path.name: line for path, line in zip(paths, lines, strict=True)}
            tokens, tags = given["seq.in"].split(), given["seq.out"].split() if "seq.out" in given else None
            if tokens or tags:
                yield (
                    number,
                    {"text": text_of(tokens), "tokens": tokens, "tags": tags, "intent": given.get("label")},
                )


def _last_filled_line(path: Path | ZipPath) -> int:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return max((number for number, line in enumerate(file, 1) if line.strip()), default=0)
    except UnicodeDecodeError as error:
        raise SlotstreamError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
