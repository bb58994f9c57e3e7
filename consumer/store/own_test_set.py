"""The user's own test set. Its texts are held out of all training, for as long as the folder keeps it."""

from collections.abc import Sequence

from consumer.store.database import Store
from consumer.store.examples import UTTERANCE, to_fields, to_utterance
from slotstream.utterance import Utterance, text_key

MAX_TEST_EXAMPLES = 5000
"""Every update is scored on all of them."""


def read(store: Store) -> list[Utterance]:
    return [to_utterance(*row) for row in store.execute(f"SELECT {UTTERANCE} FROM test_examples ORDER BY id")]


def text_keys(store: Store) -> set[int]:
    return {key for (key,) in store.execute("SELECT text_key FROM test_examples")}


def replace(store: Store, examples: Sequence[Utterance]) -> None:
    rows = [(text_key(each.text), *to_fields(each)) for each in examples]
    with store.transaction():
        store.execute("DELETE FROM test_examples")
        store.connection.executemany("INSERT INTO test_examples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)
