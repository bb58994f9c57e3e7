"""One real broker with Kafka's default settings, reached through a forwarder, that dies and moves."""

import threading
from contextlib import closing

import httpx
import pytest

from consumer.sources.kafka import KafkaSource
from slotstream import broker as connection
from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from tests.broker import Broker, free_port, required_settings
from tests.support.helpers import DEMO, need, started, wait_for
from tests.support.kafka import Forwarder, contents, drained, flags, polled_until, send

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    need("java", "mvn")
    folder, port = tmp_path_factory.mktemp("lone"), free_port()
    with Broker(folder, port, required_settings(folder, port, free_port())) as started:
        yield started


def test_it_is_read_though_it_can_have_no_consumer_group(lone, linear):
    send(topic := Topic(lone.servers, "groupless"), DEMO[800:900], partitions=3)
    with started("consume", linear, *flags(topic)) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 900)
        daemon.wait_for(lambda: "Lag tools will not see" in daemon.log.read_text())
        assert httpx.get(f"{daemon.url}/healthz").is_success


def test_reading_a_deleted_topic_does_not_make_it_again(lone, caplog):
    send(topic := Topic(lone.servers, "deleted"), DEMO[:5])
    with closing(KafkaSource(topic, "g")) as source, closing(topic.admin()) as admin:
        drained(source)
        admin.delete_topics([topic.name])
        polled_until(source, lambda _: "does not exist" in caplog.text or "recreated" in caplog.text)
        assert topic.name not in admin.list_topics()


def test_a_broker_that_dies_and_comes_back_elsewhere_is_found_again(lone, monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_MS", 1500)
    old, new, nowhere = lone.port, free_port(), free_port()
    with (
        Forwarder(old) as forwarder,
        closing(KafkaSource(topic := Topic(forwarder.servers, "moving"), "g")) as source,
    ):
        send(topic, DEMO[:5])
        drained(source)
        lone.stop()

        with closing(KafkaSource(topic, "g")) as late:  # It starts with the broker dead.
            failures = set()
            polled_until(late, lambda _: failures.add(late._followed_at) or len(failures) > 8)
            assert "no answer from Kafka" in late.problems[0]
            assert sum(each.name.startswith("kafka-io") for each in threading.enumerate()) <= 4

            # It listens at a new address, and still advertises a wrong one.
            listeners = lone.settings["listeners"].replace(str(old), str(new))
            wrong = listeners.replace(str(new), str(nowhere))
            lone.configure(new, lone.settings | {"listeners": listeners, "advertised.listeners": wrong})
            lone.start()
            forwarder.target = new
            blame = f"127.0.0.1:{nowhere}, where nothing answers; check the brokers' advertised.listeners"
            polled_until(source, lambda _: blame in str(source.problems))
            with (
                closing(KafkaSource(topic, "g", patience=2)) as job,
                pytest.raises(SlotstreamError, match=blame),
            ):
                drained(job)
            with pytest.raises(SlotstreamError, match=blame):
                send(topic, DEMO[:1])

            with Forwarder(new, nowhere):  # Now that address is right.
                wait_for(lambda: source.poll(1, 0.1) or not source.problems)
                send(topic, DEMO[5:10])
                assert contents(drained(source)) == DEMO[5:10]
                assert contents(drained(late)) == DEMO[:10]
