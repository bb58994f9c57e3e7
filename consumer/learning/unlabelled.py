"""A state folder's copy of the unlabelled text that an encoder is further pretrained on."""

from pathlib import Path

from consumer.store.database import Store
from consumer.store.examples import Examples
from slotstream.errors import SlotstreamError
from slotstream.events import MAX_TEXT_LENGTH
from slotstream.files import write_atomically
from slotstream.taggers import Recipe
from slotstream.utterance import Utterance, digest, text_key

MAX_CHARACTERS = 200_000_000


def keep(store: Store, file: Path, test_set: list[Utterance]) -> str:
    """Copy all but the texts that are held out, and return the copy's name."""
    lines = _read(file)
    recipe = Recipe(pretrain_text=digest("\n".join(lines)).hex())
    copy = recipe.unlabelled_file(store.state)
    if not copy.exists():
        held = Examples(store).held_out_texts() | {text_key(each.text) for each in test_set}
        lines = [line for line in lines if text_key(line) not in held]
        Examples(store).never_hold_out(lines)
        copy.parent.mkdir(exist_ok=True)
        write_atomically(copy, "\n".join(lines).encode())
    return str(recipe.pretrain_text)


def drop_all_but(recipe: Recipe, state: Path) -> None:
    kept = recipe.unlabelled_file(state)
    for copy in set(kept.parent.glob("*.txt")) - {kept}:
        copy.unlink()


def _read(file: Path) -> list[str]:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            content = opened.read(MAX_CHARACTERS + 1)
    except UnicodeError as error:
        raise SlotstreamError(f"{file} is not UTF-8 text ({error}); save it as UTF-8") from error
    if len(content) > MAX_CHARACTERS:
        raise SlotstreamError(f"{file} is over the limit of {MAX_CHARACTERS} characters; take a sample of it")
    if "\0" in content:
        raise SlotstreamError(f"{file} is not UTF-8 text (it has zero bytes); save it as UTF-8")
    lines = [line.strip() for line in content.split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_TEXT_LENGTH:
            raise SlotstreamError(
                f"{file}:{number}: over {MAX_TEXT_LENGTH} characters; put one text on a line"
            )
    if not any(lines):
        raise SlotstreamError(f"{file} holds no text")
    return list(filter(None, lines))
