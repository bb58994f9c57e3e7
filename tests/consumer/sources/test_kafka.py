"""The producer and the Kafka source against a real broker."""

import shutil
from collections import Counter
from contextlib import ExitStack, closing

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from consumer.sources.kafka import KafkaSource
from consumer.store.records import KafkaCursor, kafka_cursor
from slotstream import broker as connection
from slotstream.errors import SlotstreamError
from slotstream.events import Event, encode
from tests.broker import free_port
from tests.support.helpers import DEMO, cli, cli_json, started, untimed, wait_for
from tests.support.kafka import committed, contents, drained, flags, polled_until, send


@pytest.fixture
def admin(broker):
    with closing(KafkaAdminClient(bootstrap_servers=broker.servers)) as admin:
        yield admin


@pytest.fixture
def source(topic, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka.watcher.LOOK_EVERY_SECONDS", 0.2)
    with closing(KafkaSource(topic, topic.name)) as source:
        yield source


def test_produce_creates_the_topic_and_delivers_everything(topic, source):
    assert source.poll(10, 0) == []
    assert not source.is_caught_up()
    assert cli_json("produce", "demo", *flags(topic), "--shuffle") == {"delivered": len(DEMO)}
    rows = drained(source)
    assert sorted(untimed(contents(rows)), key=encode) == sorted(DEMO, key=encode)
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


def test_a_transaction_that_was_read_to_its_end_leaves_no_lag_and_no_loss(topic, admin, linear):
    send(topic, [])
    with closing(KafkaProducer(bootstrap_servers=topic.servers, transactional_id=topic.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic.name, encode(DEMO[800])).get()
        producer.commit_transaction()
    partition = TopicPartition(topic.name, 0)
    wait_for(lambda: admin.list_partition_offsets({partition: -1}, "read_committed")[partition].offset == 2)

    def lost():
        with started("consume", linear, *flags(topic), "--group", topic.name, "--until-idle") as daemon:
            assert daemon.process.wait(400) == 0
        return daemon.status()["lost_events"]

    assert lost() == 0
    assert committed(topic) == 2
    admin.delete_records({partition: 2})
    assert lost() == 0
    send(topic, DEMO[801:808])
    admin.delete_records({partition: 9})
    assert lost() == 7  # Though no event is left to store it with.


def test_events_behind_an_open_transaction_are_a_problem(topic, source, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka.stalls.STALL_SECONDS", 1)
    send(topic, [])
    with closing(KafkaProducer(bootstrap_servers=topic.servers, transactional_id=topic.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic.name, encode(DEMO[0])).get()
        send(topic, DEMO[1:2])
        assert polled_until(source, lambda _: "open transaction" in str(source.problems)) == []
        producer.abort_transaction()
    assert contents(polled_until(source, lambda rows: rows and not source.problems)) == DEMO[1:2]


def test_a_consumer_that_stalls_is_a_problem_and_is_replaced(topic, source, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka.stalls.STALL_SECONDS", 1)
    send(topic, DEMO[:1])
    drained(source)
    stalled = source._reader._consumer
    stalled.pause(*stalled.assignment())
    send(topic, DEMO[1:2])
    assert polled_until(source, lambda _: "has events and sends none" in str(source.problems)) == []
    assert contents(polled_until(source, lambda rows: rows and not source.problems)) == DEMO[1:2]


def test_numbered_files_survive_compaction_and_stay_in_order_with_their_ids(topic, admin):
    quickly = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    admin.create_topics({topic.name: {"num_partitions": 3, "configs": quickly}}, wait_for_metadata=True)
    files = [
        [Event(each.utterance, str(n), numbered=True) for n, each in enumerate(DEMO[at : at + 9])]
        for at in (0, 9)
    ]
    by_id = [Event(DEMO[50].utterance, str(n)) for n in range(9)]
    send(topic, [*files[0], *files[1], *by_id, *by_id])

    def once_compacted():
        send(topic, by_id)  # Only a segment that another follows is compacted.
        with closing(KafkaSource(topic, topic.name)) as fresh:
            rows = drained(fresh)
        read, ends = Counter(row.source for row in rows), {row.source: row.offset + 1 for row in rows}
        return all(read[name] < end for name, end in ends.items()) and rows

    rows = wait_for(once_compacted)
    assert {row.content for row in rows if row.content.numbered} == {*files[0], *files[1]}
    assert len({(row.content.id, row.source) for row in rows}) == 9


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


def test_events_that_retention_took_are_reported(store, topic, source, admin, caplog):
    send(topic, DEMO[:30])
    admin.delete_records({TopicPartition(topic.name, 0): 25})
    kafka_cursor(topic.name).write(store, KafkaCursor(offsets={0: 10}))
    source.resume(store)
    assert contents(drained(source)) == DEMO[25:30]
    assert "Retention took up to 15 unread events" in caplog.text
    source.save_cursor(store)
    assert kafka_cursor(topic.name).read(store).lost == 15


def test_a_tombstone_deletes_what_came_with_its_key_only_if_asked_to(topic, linear):
    def run(*messages, options=()):
        with closing(KafkaProducer(bootstrap_servers=topic.servers)) as producer:
            for key, value in messages:
                producer.send(topic.name, value, key=key).get()
        with started("consume", linear, *flags(topic), "--until-idle", *options) as daemon:
            assert daemon.process.wait(60) == 0
        return daemon.status()["examples"], daemon.status()["rejected"]

    send(topic, [])
    first, second, third = (b"\0\0\0\0\x07" + encode(event) for event in DEMO[800:803])
    sent = (b"ann", first), (b"ann", second), (b"ann", b"{"), (b"bo", third), (None, encode(DEMO[803]))
    assert run(*sent, (b"ann", None)) == (804, 1)
    assert run((b"ann", None), (b"nobody", None), sent[2], options=["--tombstones"]) == (802, 0)
    assert run(sent[0]) == (803, 0)  # It is newer than its deletion.


def test_a_batch_job_gives_up_on_a_broker_that_never_answers():
    nobody = connection.Topic(f"127.0.0.1:{free_port()}", "t")
    with (
        closing(KafkaSource(nobody, "g", patience=0.5)) as source,
        pytest.raises(SlotstreamError, match="no answer"),
    ):
        drained(source)


def test_the_daemon_waits_for_the_broker_and_resumes_from_its_own_offsets(broker, topic, linear, tmp_path):
    state, late = linear, shutil.copytree(linear, tmp_path / "late")
    send(topic, DEMO[800:900], partitions=3)
    with started("consume", state, *flags(topic), "--group", topic.name) as daemon, ExitStack() as stack:
        daemon.wait_for(lambda: daemon.status()["examples"] == 900)
        broker.stop()
        try:
            daemons = daemon, stack.enter_context(started("consume", late, *flags(topic)))
            for each in daemons:
                each.wait_for(lambda url=each.url: "broker" in httpx.get(f"{url}/healthz").text)
                assert httpx.get(f"{each.url}/readyz").status_code == 200
        finally:
            broker.start()
        send(topic, DEMO[900:1000])
        for each in daemons:
            each.wait_for(lambda status=each.status: status()["examples"] == 1000)
            each.wait_for(lambda url=each.url: httpx.get(f"{url}/healthz").is_success)
    send(topic, DEMO[1000:1050])
    with started("consume", state, *flags(topic), "--group", topic.name) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 1050)
        assert daemon.wait_for(lambda: daemon.metric("slotstream_events_total")) == 50
        daemon.wait_for(lambda: committed(topic) == 250)


def test_after_a_topic_is_recreated_offsets_name_only_the_new_events(topic, admin, linear):
    for events in (DEMO[800:900], DEMO[900:920]):
        send(topic, events)
        with started("consume", linear, *flags(topic), "--until-idle") as daemon:
            assert daemon.process.wait(400) == 0
        admin.delete_topics([topic.name])
        wait_for(lambda: topic.name not in admin.list_topics())
    assert (
        cli_json("forget", "--source", topic.name, "--offsets", "15..", "-y", "--state", linear)["examples"]
        == 5
    )
