"""Which files of a folder, or of a zip archive, hold the dataset."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from producer.containers import splits
from producer.formats import rasa
from producer.formats.reading import Reading
from slotstream.errors import SlotstreamError

Place = Path | zipfile.Path
_YAML = (".yml", ".yaml")
_OF_DATA = {
    ".json",
    ".jsonl",
    ".ndjson",
    ".csv",
    ".tsv",
    ".txt",
    ".conll",
    ".iob",
    ".bio",
    ".bmes",
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".spacy",
    ".gz",
}
_NOT_DATA = ("readme", "license", "licence", "requirements", "dataset_info", "label_config")
_DEEPEST = 20


class RasaFiles(NamedTuple):
    """They are read together."""

    files: list[Place]


def parts(folder: Place, reading: Reading, depth: int = 0) -> list[Place | RasaFiles]:
    """Files, `seq.in` folders or a Rasa project's files. The user is told of what is passed over."""
    entries = _entries(folder)
    if "seq.in" in entries:
        return [folder]
    if "agent.json" in entries and "intents" in entries:
        raise SlotstreamError(
            f"{folder} is a Dialogflow agent; `rasa data convert nlu` makes Rasa YAML of it"
        )
    data = entries.get("data")
    if data and data.is_dir() and entries.keys() & {"config.yml", "domain.yml", "domain"}:
        return _rasa(data, reading) or parts(data, reading)
    if not _has_splits(entries, reading) and not data and (project := _rasa(folder, reading)):
        return project
    taken, found = _taken(folder, entries, reading), list[Place | RasaFiles]()
    for entry in taken if depth < _DEEPEST else ():
        found += parts(entry, reading, depth + 1) if entry.is_dir() else [entry]
    if not found:
        raise SlotstreamError(
            f"{folder} holds no dataset, split or Rasa project that can be read; name its files"
        )
    passed = entries.keys() - {entry.name for entry in taken} - splits.among(list(entries), reading).keys()
    for name in sorted(passed):
        if not name.casefold().startswith(_NOT_DATA):
            reading.notes.left_out.add(str(entries[name]))
    return found


def _taken(folder: Place, entries: dict[str, Place], reading: Reading) -> list[Place]:
    folders = [entry for entry in entries.values() if entry.is_dir()]
    for names in [entry.name for entry in folders], list(entries):
        if chosen := splits.chosen(str(folder), names, reading):
            return [entries[name] for name in chosen]
    if "data" in entries:
        return [entries["data"]]
    files = [entry for entry in entries.values() if _is_data(entry)]
    return files or (folders if len(folders) == 1 else [])


def _has_splits(entries: dict[str, Place], reading: Reading) -> bool:
    """A project's `train.yml` may be about trains."""
    return len(set(splits.among(list(entries), reading).values())) > 1


def _rasa(folder: Place, reading: Reading) -> list[Place | RasaFiles]:
    files = list(_files_within(folder, _DEEPEST))
    if not (project := [file for file in files if file.name.endswith(_YAML) and _has_nlu(file)]):
        return []
    for file in (
        file
        for file in files
        if file not in project and (_is_data(file) or file.name.endswith((*_YAML, ".md")))
    ):
        reading.notes.left_out.add(str(file))
    return [RasaFiles(project)]


def _has_nlu(file: Place) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        return any(map(rasa.HAS_NLU.match, lines))


def _files_within(folder: Place, depth: int) -> Iterator[Place]:
    for entry in _entries(folder).values():
        if not entry.is_dir():
            yield entry
        elif depth:
            yield from _files_within(entry, depth - 1)


def _is_data(entry: Place) -> bool:
    name = entry.name.casefold()
    return entry.is_file() and PurePath(name).suffix in _OF_DATA and not name.startswith(_NOT_DATA)


def _entries(folder: Place) -> dict[str, Place]:
    """Without hidden files, and those that macOS and Office leave about."""
    found: list[Place] = [
        each for each in folder.iterdir() if not each.name.startswith((".", "__MACOSX", "~$"))
    ]
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}
