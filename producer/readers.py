"""Read datasets as rows of events. A bad row is yielded with its cause, and never ends the reading."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import BinaryIO

from producer.demo_data import demo_events
from slotstream.errors import SlotstreamError
from slotstream.events import Event, Row, decode_row, is_blank, read_line
from slotstream.utterance import digest

_OTHER_NAMES = {"dev": ("valid", "validation")}


def read(sources: Sequence[str], splits: Sequence[str]) -> Iterator[Row]:
    """Each source is a JSON Lines file, a `seq.in` folder, a folder of such splits, or "demo"."""
    # A list, so that a mistyped source fails before any row is used.
    readers = [_reader(source, splits) for source in sources]
    return chain.from_iterable(map(_with_distinct_ids, readers))


def _reader(source: str, splits: Sequence[str]) -> Iterable[Row]:
    path = Path(source)
    if source == "demo" and not path.is_file():
        return (Row(source, number, event) for number, event in enumerate(demo_events(), 1))
    if not path.exists():
        raise SlotstreamError(f"{source} does not exist; give a JSON Lines file or a seq.in folder")
    if not path.is_dir():
        return _read_seq_folder(path.parent) if path.name == "seq.in" else _read_json_lines(path)
    if (path / "seq.in").exists():
        return _read_seq_folder(path)
    names = [name for split in splits for name in (split, *_OTHER_NAMES.get(split, ()))]
    folders = [path / name for name in names if (path / name / "seq.in").exists()]
    if not folders:
        raise SlotstreamError(f"{source} holds no seq.in, and no {' or '.join(splits)} folder with one")
    return chain.from_iterable(map(_read_seq_folder, folders))


def _lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(read_line, file), b"")


def _read_json_lines(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        for number, line in enumerate(_lines(file), 1):
            if not is_blank(line):
                yield decode_row(str(path), number, line)


def _read_seq_folder(folder: Path) -> Iterator[Row]:
    """Tokens in `seq.in`, tags in `seq.out`, and optionally intents in `label`, line for line."""
    paths = [folder / "seq.in", folder / "seq.out"] + [folder / "label"] * (folder / "label").exists()
    lengths = [_last_filled_line(path) for path in paths]
    if len(set(lengths)) > 1:
        found = ", ".join(f"{path.name} has {length}" for path, length in zip(paths, lengths, strict=True))
        raise SlotstreamError(f"the files in {folder} must match line for line, but {found} lines")
    with ExitStack() as stack:
        files = [stack.enter_context(path.open(encoding="utf-8-sig")) for path in paths]
        for number, (words, tags, *intent) in enumerate(zip_longest(*files, fillvalue=""), 1):
            if words.strip() or tags.strip():
                fields = {"tokens": words.split(), "tags": tags.split(), "intent": "".join(intent)}
                yield decode_row(str(paths[0]), number, json.dumps(fields).encode())


def _last_filled_line(path: Path) -> int:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return max((number for number, line in enumerate(file, 1) if line.strip()), default=0)
    except UnicodeDecodeError as error:
        raise SlotstreamError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error


def _with_distinct_ids(rows: Iterable[Row]) -> Iterator[Row]:
    """In a dataset, the same text with other labels ("6": a time, a party size) is not a correction."""
    first_versions: dict[str, bytes] = {}
    for row in rows:
        event = row.content
        if isinstance(event, Event) and event.id is None and not event.deleted:
            version = digest(json.dumps(event.utterance))
            if first_versions.setdefault(event.key, version) != version:
                row = row._replace(content=event._replace(id=version.hex()))
        yield row
