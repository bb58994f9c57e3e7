from producer.replay import send_to_topic
from tests.support.helpers import wait_for


def send(topic, events, partitions=1):
    send_to_topic(events, topic, partitions, lambda: None)


def drained(source):
    rows = []
    wait_for(lambda: rows.extend(source.poll(1000, 0.1)) or source.is_caught_up(), 60)
    return rows


def contents(rows):
    return [row.content for row in rows]
