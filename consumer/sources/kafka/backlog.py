"""Read what a topic holds now, once. It joins no group and commits nothing."""

import math
import time
from collections.abc import Iterator
from contextlib import closing

from consumer.sources.kafka.place import Place
from consumer.sources.kafka.reader import Reader
from consumer.sources.kafka.watcher import Survey, Watcher
from consumer.sources.unwrapping import Unwrapper
from consumer.store.records import KafkaCursor
from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from slotstream.events import Row

_AT_ONCE, _PATIENCE_SECONDS = 2000, 120


def values_in(topic: Topic) -> Iterator[bytes]:
    """Unwrapped, without tombstones. It ends even if the topic grows faster than it is read."""
    survey, place = _survey(topic), Place(topic.name, KafkaCursor())
    place.follow(survey, {})
    with (
        topic.explaining_errors(),
        closing(Reader(topic, place, list(survey.extents), Unwrapper(topic.registry))) as reader,
    ):
        moved_at = time.monotonic()
        while lag := place.lag(survey):
            rows: list[Row] = []
            reader.read_into(rows, _AT_ONCE, 1)
            yield from (row.payload for row in rows if row.content is not None)
            if rows or place.lag(survey) < lag:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
                raise SlotstreamError(f"Kafka at {topic.servers} has stopped sending topic {topic.name!r}")


def _survey(topic: Topic) -> Survey:
    topic.client_settings()  # Unusable settings are refused now.
    with closing(Watcher(topic)) as watcher:
        watcher.wait(_PATIENCE_SECONDS, after=-math.inf)
    if (survey := watcher.latest) is None:
        raise SlotstreamError(f"no answer from Kafka at {topic.servers}")
    if survey.failure:
        raise survey.failure
    if survey.topic_id is None:
        raise SlotstreamError(f"topic {topic.name!r} does not exist")
    for why, numbers in survey.unreadable.items():
        raise SlotstreamError(f"{topic.name}{numbers} cannot be read: {why}")
    return survey
