"""Which texts the store has met, and which of them it holds with more than one labelling."""

from collections.abc import Iterator
from itertools import groupby

from pydantic_core import from_json

from consumer.store import revisions
from consumer.store.database import Store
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
