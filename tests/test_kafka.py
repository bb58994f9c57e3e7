"""The producer and the Kafka source against a real broker."""

from contextlib import closing

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from consumer.sources.kafka import KafkaSource
from producer.replay import send_to_topic
from slotstream import broker as connection
from slotstream.errors import SlotstreamError
from slotstream.events import encode
from tests.broker import free_port
from tests.helpers import DEMO, cli, cli_json, started, wait_for


@pytest.fixture
def admin(broker):
    with closing(KafkaAdminClient(bootstrap_servers=broker.servers)) as admin:
        yield admin


@pytest.fixture
def source(topic, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka._LOOK_EVERY_SECONDS", 0.2)
    with closing(KafkaSource(topic, topic.name)) as source:
        yield source


def send(topic, events, partitions=1):
    send_to_topic(events, topic, partitions, lambda: None)


def drained(source):
    rows = []
    wait_for(lambda: rows.extend(source.poll(1000, 0.1)) or source.is_caught_up(), 60)
    return rows


def contents(rows):
    return [row.content for row in rows]


def flags(topic):
    return "--bootstrap-servers", topic.servers, "--topic", topic.name


def test_produce_creates_the_topic_and_delivers_everything(topic, source):
    assert source.poll(10, 0) == []
    assert not source.is_caught_up()
    assert cli_json("produce", "demo", *flags(topic), "--shuffle") == {"delivered": len(DEMO)}
    rows = drained(source)
    assert sorted(contents(rows), key=encode) == sorted(DEMO, key=encode)
    assert len({row.source for row in rows}) == 3


def test_events_about_one_example_stay_in_order(topic, source):
    versions = [event._replace(id="same") for event in DEMO[:40]]
    send(topic, versions, partitions=3)
    assert contents(drained(source)) == versions


def test_a_send_that_the_broker_refuses_fails_the_command(topic, admin):
    admin.create_topics({topic.name: {"configs": {"max.message.bytes": "100"}}}, wait_for_metadata=True)
    with pytest.raises(SlotstreamError, match="MessageSizeTooLarge"):
        send(topic, DEMO[:1])


def test_no_broker_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(connection, "TIMEOUT_MS", 500)
    result = cli(
        "produce", "demo", "--bootstrap-servers", f"127.0.0.1:{free_port()}", "--topic", "t", status=1
    )
    assert "no answer from Kafka at 127.0.0.1" in result.stderr


def test_aborted_transactions_are_not_read_and_their_gaps_are_no_lag(topic, source):
    send(topic, DEMO[:1])
    with closing(KafkaProducer(bootstrap_servers=topic.servers, transactional_id=topic.name)) as producer:
        producer.init_transactions()
        for event, ending in (DEMO[1], producer.commit_transaction), (DEMO[2], producer.abort_transaction):
            producer.begin_transaction()
            producer.send(topic.name, encode(event)).get()
            ending()
    assert contents(drained(source)) == DEMO[:2]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_and_tombstones_are_read(topic, source, codec):
    send(topic, [])
    with closing(KafkaProducer(bootstrap_servers=topic.servers, compression_type=codec)) as producer:
        for value in encode(DEMO[0]) + b" " * 500, None:
            producer.send(topic.name, value, key=b"\xff\xfe", headers=[("h", b"\xff")])
    assert contents(drained(source)) == [DEMO[0], None]


def test_new_partitions_and_a_recreated_topic_are_followed(topic, source, admin):
    send(topic, DEMO[:20])
    drained(source)
    admin.create_partitions({topic.name: 3})
    wait_for(lambda: len(admin.describe_topics([topic.name])[0]["partitions"]) == 3)
    send(topic, DEMO[20:50])
    assert set(contents(drained(source))) == set(DEMO[20:50])
    admin.delete_topics([topic.name])
    wait_for(lambda: topic.name not in admin.list_topics())
    send(topic, DEMO[50:150], partitions=3)
    assert set(contents(drained(source))) == set(DEMO[50:150])


def test_events_that_retention_took_are_reported(topic, source, admin, caplog):
    send(topic, DEMO[:30])
    admin.delete_records({TopicPartition(topic.name, 0): 25})
    source.resume({"topic_id": None, "offsets": {"0": 10}})
    assert contents(drained(source)) == DEMO[25:30]
    assert "Retention took up to 15 unread events" in caplog.text


def test_the_daemon_outlives_a_broker_restart_and_resumes_from_its_own_offsets(broker, topic, state):
    send(topic, DEMO[800:900], partitions=3)
    with started("consume", state, *flags(topic), "--group", topic.name) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 900)
        broker.stop()
        try:
            daemon.wait_for(lambda: "broker" in httpx.get(f"{daemon.url}/healthz").text)
            assert httpx.get(f"{daemon.url}/readyz").status_code == 200
        finally:
            broker.start()
        send(topic, DEMO[900:1000])
        daemon.wait_for(lambda: daemon.status()["examples"] == 1000)
        assert httpx.get(f"{daemon.url}/healthz").status_code == 200
    send(topic, DEMO[1000:1050])
    with started("consume", state, *flags(topic), "--group", topic.name) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 1050)
        assert daemon.wait_for(lambda: daemon.metric("slotstream_events_total")) == 50
        with closing(KafkaAdminClient(bootstrap_servers=topic.servers)) as admin:

            def committed():
                return sum(each.offset for each in admin.list_group_offsets(topic.name)[topic.name].values())

            daemon.wait_for(lambda: committed() == 250)
