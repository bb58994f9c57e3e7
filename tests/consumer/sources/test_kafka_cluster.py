"""Leaders that change, vanish and come back with shorter logs, on three real brokers."""

from contextlib import ExitStack, closing

import httpx
import pytest

from consumer.sources.kafka import KafkaSource
from consumer.store.records import kafka_cursor
from tests.broker.cluster import Cluster
from tests.support.helpers import DEMO, cli, need, started
from tests.support.kafka import contents, drained, flags, polled_until, send

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need("java", "mvn")
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def in_sync(*nodes):
    return lambda partitions: sorted(partitions[0]["isr_nodes"]) == list(nodes)


def test_a_clean_change_of_leader_skips_and_repeats_nothing(cluster, store):
    topic = cluster.create("clean", [1, 2, 3])
    with closing(KafkaSource(topic, "g")) as source:
        for start, leader in (0, 2), (10, 3), (20, 1):
            send(topic, DEMO[start : start + 10])
            cluster.lead_from(topic, 0, leader)
            assert contents(drained(source)) == DEMO[start : start + 10]
        source.save_cursor(store)
    assert kafka_cursor(topic.name).read(store).truncations == 0


def test_unclean_elections_skip_nothing_and_a_partition_with_no_leader_holds_up_no_other(
    cluster, linear, store
):
    """One story, since each restart of a broker takes seconds."""
    topic, split = cluster.create("unclean", [2, 3]), cluster.create("split", [1], [2])
    two, three = cluster.brokers[2], cluster.brokers[3]
    kept, cut, new = DEMO[800:810], DEMO[810:830], DEMO[830:855]

    def resumed():
        source = stack.enter_context(closing(KafkaSource(topic, "g")))
        source.resume(store)
        return source

    with ExitStack() as stack:
        daemon = stack.enter_context(started("consume", linear, *flags(topic)))
        send(topic, kept)
        send(split, DEMO[:40])
        three.stop()
        cluster.wait_for(topic, in_sync(2))
        send(topic, cut)
        daemon.wait_for(lambda: daemon.status()["examples"] == 830)
        stopped = resumed()
        assert contents(drained(stopped)) == kept + cut
        stopped.save_cursor(store)
        stopped.close()
        busy = resumed()  # It has had only empty answers, and is not polled while the leader changes.
        assert drained(busy) == []

        two.stop()
        daemon.wait_for(lambda: "no broker is the leader" in httpx.get(f"{daemon.url}/healthz").text)
        halved = stack.enter_context(closing(KafkaSource(split, "g")))
        half = polled_until(halved, lambda rows: rows and not halved.lag)
        assert {row.source for row in half} == {"split[0]"}
        assert halved.problems == ["split[1] is not being read: no broker is the leader"]
        assert not halved.is_caught_up()

        three.start()
        cluster.elect_uncleanly(topic, 3)
        send(topic, new)
        daemon.wait_for(lambda: daemon.status()["examples"] == 855)
        daemon.wait_for(lambda: httpx.get(f"{daemon.url}/healthz").is_success)
        assert daemon.metric("slotstream_truncations") == 1
        assert "Truncated" in cli("status", "--state", linear).stdout
        assert "Going back from offset 30 to 10" in daemon.log.read_text()
        assert contents(drained(busy)) == new
        assert contents(drained(resumed())) == new

        # The first leader returns. Its log is longer than a place in an epoch that it never had.
        partly = resumed()
        assert contents(polled_once(partly, 5)) == new[:5]
        partly.save_cursor(store)
        three.stop()
        two.start()
        cluster.elect_uncleanly(topic, 2)
        assert contents(drained(resumed())) == kept + cut
        assert set(contents(half + drained(halved))) == set(DEMO[:40])
    three.start()


def polled_once(source, count):
    while not (rows := source.poll(count, 0.1)):
        pass
    return rows
