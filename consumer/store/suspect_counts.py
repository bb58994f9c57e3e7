"""What `status` says of the suspects. It reads every format, and loads nothing slow."""

from typing import Any, NamedTuple

from consumer.store.database import Store

_LABELLERS_NAMED, _RUNS_SHOWN, _NEWEST_IN_RUNS = 5, 5, 5000


class SuspectCounts(NamedTuple):
    events: int
    new_examples: int
    """Those that correct nothing."""
    labellers: dict[str, int]
    """Those whose events differ more often than others', with how many of theirs are suspects."""
    runs: list[dict[str, Any]]
    """The longest ranges of offsets that hold nothing but suspects."""


def count_suspects(store: Store) -> SuspectCounts:
    if store.format < 3:
        return SuspectCounts(store.value("SELECT count(*) FROM examples WHERE suspect"), 0, {}, [])
    named = (
        "SELECT labeller, count(*) FROM suspects WHERE waiting GROUP BY 1 "
        "HAVING max(json_extract(topic, '$[2]') NOT NULL) ORDER BY 2 DESC LIMIT ?"
    )
    runs = (
        "SELECT source, min(offset), max(offset), count(*) FROM ("
        "  SELECT *, offset - row_number() OVER (PARTITION BY source ORDER BY offset) AS run FROM ("
        "    SELECT source, offset FROM suspects JOIN sources ON name = source "
        "    WHERE waiting AND suspects.reading = sources.reading ORDER BY id DESC LIMIT ?"
        ")) GROUP BY source, run ORDER BY 4 DESC LIMIT ?"
    )
    names = "source", "first", "last", "examples"
    return SuspectCounts(
        store.value("SELECT count(*) FROM suspects WHERE waiting"),
        count_new_examples(store),
        dict(store.execute(named, [_LABELLERS_NAMED])),
        [dict(zip(names, row, strict=True)) for row in store.execute(runs, (_NEWEST_IN_RUNS, _RUNS_SHOWN))],
    )


def count_new_examples(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM suspects WHERE waiting AND is_new"))
