"""All the stored texts at once, for the commands that choose among texts and check labels."""

from collections.abc import Iterator
from itertools import groupby

from pydantic_core import from_json

from consumer.store import revisions
from consumer.store.database import Store
from consumer.store.examples import UTTERANCE, Fields
from consumer.store.revisions import Revision


def met(store: Store) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each `text_key` with what was expected. Among them are suspects, and texts learned and then removed."""
    tables = (f"SELECT text_key, expects FROM {name}" for name in ("examples", "suspects", "test_examples"))
    for key, expects in store.execute(" UNION ALL ".join([*tables, "SELECT *, NULL FROM learned_texts"])):
        yield key, tuple(from_json(expects)) if expects else ()


def shared(store: Store) -> Iterator[list[Revision]]:
    """The examples of each text that has several, with the same thing expected."""
    keys = "SELECT text_key FROM examples GROUP BY 1 HAVING count(*) > 1"
    found = revisions.current(store, f"NOT set_aside AND text_key IN ({keys}) ORDER BY text_key, expects, id")
    for _, group in groupby(found, lambda each: (each.text_key, each.utterance.expects)):
        if len(examples := list(group)) > 1:
            yield examples


def in_use(store: Store, too_old: int) -> Iterator[tuple[int, str | None, Fields]]:
    """The id, labeller and labels of each example that is trained on or held out."""
    query = f"SELECT id, labeller, {UTTERANCE} FROM examples WHERE NOT set_aside AND id > ? ORDER BY id"
    return ((row[0], row[1], row[2:]) for row in store.execute(query, [too_old]))
