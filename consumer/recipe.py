"""Which tagger a state folder trains."""

from pathlib import Path

from consumer.store import Store
from slotstream import taggers
from slotstream.taggers import Recipe, Tagger
from slotstream.threads import usable_cores, use_threads


def blank_tagger(store: Store, tagger: str | None, encoder: str | None, seed: int) -> Tagger:
    """A state folder keeps its tagger and encoder unless the user names another."""
    kept = store.note("settings") or {}
    if encoder and Path(encoder).is_dir():
        encoder = str(Path(encoder).resolve())
    recipe = Recipe(
        tagger or kept.get("tagger", Recipe.tagger), encoder or kept.get("encoder") or Recipe.encoder
    )
    blank = taggers.create(recipe, store.state, seed)
    use_threads(usable_cores())
    return blank
