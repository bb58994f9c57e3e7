"""Which tagger a state folder trains."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from consumer.store import Store
from slotstream import taggers
from slotstream.taggers import Recipe, Tagger
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Span, Utterance


class Choice(NamedTuple):
    """The parts of a recipe that the user named."""

    tagger: str | None = None
    encoder: str | None = None
    encoder_layers: int | None = None


def blank_tagger(store: Store, choice: Choice, seed: int) -> Tagger:
    """A state folder keeps its recipe, but for what the user names."""
    if choice.encoder and Path(choice.encoder).is_dir():
        choice = choice._replace(encoder=str(Path(choice.encoder).resolve()))
    kept = Recipe.stored_in(note) if (note := store.note("settings")) else Recipe()
    fields = {
        name: value for given in (asdict(kept), choice._asdict()) for name, value in given.items() if value
    }
    blank = taggers.create(Recipe(**fields), store.state, seed)
    use_threads(usable_cores())
    return blank


def warm_up(blank: Tagger) -> None:
    """Load the compiled code, which takes a second or more, so that the first event does not wait for it."""
    copy = blank.restored(blank.snapshot())
    copy.learn([Utterance("warm up", (Span(0, 4, "slot"),), "intent")])
    copy.tag(["warm up"], again=True)
