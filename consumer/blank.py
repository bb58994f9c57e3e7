"""The untrained tagger that a state folder's retrains start from."""

from dataclasses import replace
from pathlib import Path

from consumer import unlabelled
from consumer.store import Store
from slotstream import taggers
from slotstream.taggers import Recipe, Tagger
from slotstream.taggers.recipe import Choice
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Span, Utterance


def blank_tagger(store: Store, choice: Choice, seed: int) -> Tagger:
    """A state folder keeps its recipe, but for what the user names."""
    if "encoder" in choice and Path(choice["encoder"]).is_dir():
        choice = {**choice, "encoder": str(Path(choice["encoder"]).resolve())}
    recipe = (Recipe.stored_in(note) if (note := store.note("settings")) else Recipe()).changed(choice)
    if "pretrain_text" in choice:
        recipe = replace(recipe, pretrain_text=unlabelled.keep(store, Path(choice["pretrain_text"])))
    blank = taggers.create(recipe, store.state, seed)
    use_threads(usable_cores())
    return blank


def warm_up(blank: Tagger) -> None:
    """Load the compiled code, which takes a second or more, so that the first event does not wait for it."""
    copy = blank.restored(blank.snapshot())
    copy.learn([Utterance("warm up", (Span(0, 4, "slot"),), "intent")])
    copy.tag(["warm up"], again=True)
