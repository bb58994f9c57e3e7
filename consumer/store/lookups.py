"""Single questions about stored examples, for a process that only looks. Every format answers them."""

from pathlib import Path

from consumer.store import revisions
from consumer.store.database import FORMAT, open_for_reading
from consumer.store.examples import expects_field
from slotstream.utterance import Query, text_key


def keys_of(state: Path, query: Query) -> set[str]:
    with open_for_reading(state) as store:
        expects = "expects" if store.format == FORMAT else "NULL"
        rows = store.execute(
            f"SELECT key FROM examples WHERE text_key = ? AND text = ? AND {expects} IS ?",
            (text_key(query.text), query.text, expects_field(query.expects)),
        )
        return {key for (key,) in rows}


def labellers_of(state: Path, key: str) -> set[str | None]:
    """Of all its revisions."""
    with open_for_reading(state) as store, store.transaction():
        if store.format < FORMAT:
            return {None} if store.value("SELECT 1 FROM examples WHERE key = ?", key) else set()
        return {each.labeller for each in revisions.history(store, key)}
