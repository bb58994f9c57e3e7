"""The files of a state folder that a tagger is made from, for a process that does not share the folder."""

from pathlib import Path

from slotstream.taggers import Recipe

ModelFiles = dict[Path, bytes]


def pack(recipe: Recipe, state: Path) -> ModelFiles:
    paths = [*recipe.encoder_folder(state).glob("*"), recipe.unlabelled_file(state)]
    return {path.relative_to(state): path.read_bytes() for path in paths if path.is_file()}


def unpack(files: ModelFiles, state: Path) -> None:
    for path, content in files.items():
        (state / path).parent.mkdir(parents=True, exist_ok=True)
        (state / path).write_bytes(content)
