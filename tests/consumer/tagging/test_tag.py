"""`slotstream tag` against the real broker. librdkafka writes its input and reads its output."""

import json
import random
import signal
import time
from base64 import b64decode
from contextlib import closing, contextmanager
from dataclasses import replace

import confluent_kafka
import pytest
from kafka import TopicPartition
from kafka.admin import ACLOperation, ResourceType
from kafka.partitioner import murmur2

import slotstream
from consumer.tagging import relay
from slotstream import kafka_clients
from slotstream.kafka_clients import TOO_LARGE, Producer
from slotstream.registry import Registry
from tests.broker import free_port
from tests.broker.secure import PASSWORD, USER
from tests.consumer.sources.test_kafka_security import allow
from tests.support.helpers import COMMAND, DEMO, Daemon, cli, cli_json, running, write_events
from tests.support.kafka import committed, flags, send
from tests.support.registry import SchemaRegistry

TEXTS = [event.utterance.text for event in DEMO]


@pytest.fixture
def target(topic):
    return replace(topic, name=f"{topic.name}-tagged")


def create(topic, partitions=1, **configs):
    with closing(topic.admin()) as admin:
        wanted = {"num_partitions": partitions, "configs": configs}
        admin.create_topics({topic.name: wanted}, wait_for_metadata=True)


def write(topic, messages):
    producer = confluent_kafka.Producer({"bootstrap.servers": topic.servers, "message.max.bytes": 2_000_000})
    failures = []
    for message in messages:
        producer.produce(topic.name, **message, on_delivery=lambda error, _: failures.append(error))
    assert (producer.flush(120), any(failures)) == (0, False)


def numbered(numbers, partitions=1):
    return [
        {"value": json.dumps({"n": n, "text": TEXTS[n % 2000]}), "key": str(n), "partition": n % partitions}
        for n in numbers
    ]


def read(topic, partitions=1):
    settings = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
    with closing(confluent_kafka.Consumer({"bootstrap.servers": topic.servers, **settings})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic.name, n, 0) for n in range(partitions)])
        messages, ended = [], set()
        while len(ended) < partitions:
            if (message := consumer.poll(120)).error():
                assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                ended.add(message.partition())
            else:
                messages.append(message)
    return messages


def values(topic, partitions=1):
    return [json.loads(message.value()) for message in read(topic, partitions)]


def arguments(topic, target):
    return "tag", *flags(topic), "--to-topic", target.name, "--group", topic.name


def tag_all(topic, target, state, *more, **options):
    return cli(*arguments(topic, target), "--state", state, "--until-idle", *more, **options)


@contextmanager
def member(topic, target, log, *more):
    with running(COMMAND, *arguments(topic, target), *more, log=log) as process:
        yield Daemon(process, None, None, log)


def test_all_is_kept_and_bad_messages_go_on_with_their_errors(topic, target, trained_linear):
    create(topic, 2)
    good = '{"text": "Oslo weather", "price": 1.10, "n": 12345678901234567890123, "expects": ["city"]}'
    headers = [("trace", b"\xff"), ("trace", b"2"), ("empty", None)]
    sent = [good, '{"n": 1}', "private", b"\xff\xfe", None, None]
    keys = [b"\0a", None, b"b", b"c", b"gone", None]
    common = {"headers": headers, "partition": 1, "timestamp": int(time.time() * 1000) - 60_000}
    write(topic, [{"value": value, "key": key, **common} for value, key in zip(sent, keys, strict=True)])
    tag_all(topic, target, trained_linear, "--top", 2)

    messages = read(target, 2)
    assert [each.key() for each in messages] == keys
    assert {(each.partition(), each.timestamp()[1]) for each in messages} == {(1, common["timestamp"])}
    assert all(each.headers()[:3] == headers for each in messages)
    assert [len(each.headers()) for each in messages] == [3, 4, 4, 4, 3, 3]
    assert messages[0].value().startswith(good[:-1].encode())
    tagged, textless, plain, binary = (json.loads(each.value()) for each in messages[:4])
    (expected,) = slotstream.load(trained_linear).tag(["Oslo weather"], expects=["city"], top=2)
    assert tagged["predicted"] == expected.to_dict()
    assert textless == {"n": 1, "predicted": {"error": messages[1].headers()[3][1].decode()}}
    assert (plain["unread"], b64decode(binary["unread_base64"])) == ("private", b"\xff\xfe")
    assert "not JSON" in plain["predicted"]["error"]
    assert [each.value() for each in messages[4:]] == [None, None]
    assert committed(topic) == 6


def test_keys_are_spread_as_kafka_does_and_what_does_not_fit_stops_nothing(topic, target, trained_linear):
    create(topic)
    create(target, 3, **{"max.message.bytes": "5000"})
    noise = random.Random(0).randbytes
    large = [json.dumps({"text": "Oslo weather", "more": noise(size).hex()}) for size in (2350, 200_000)]
    write(
        topic, [*numbered(range(50)), *({"value": v, "key": "big"} for v in large), *numbered(range(50, 99))]
    )
    tag_all(topic, target, trained_linear)

    messages = read(target, 3)
    assert all(each.partition() == (murmur2(each.key()) & 0x7FFFFFFF) % 3 for each in messages)
    assert sorted(int(each.key()) for each in messages if each.key() != b"big") == list(range(99))
    unanswered, pointer = (each for each in messages if each.key() == b"big")
    assert unanswered.value().decode() == large[0]
    assert b"with its answer, it is too large" in dict(unanswered.headers())["slotstream-error"]
    assert f"{topic.name}[0]:51" in json.loads(pointer.value())["predicted"]["error"]


def test_a_batch_that_is_too_large_fails_no_other_partitions(target):
    create(target, 2, **{"max.message.bytes": "5000"})
    producer = Producer(**target.client_settings(), enable_idempotence=True, acks="all")
    producer.partitions_for(target.name)

    def sent(partition, value):
        records = [(-1, None, value, [])]
        return producer.send_batch(TopicPartition(target.name, partition), records, 1 << 19).future.get(120)

    with pytest.raises(TOO_LARGE):
        sent(0, random.Random(0).randbytes(9000))
    sent(1, b"small")
    producer.abandon()
    assert [each.value() for each in read(target, 2)] == [b"small"]


def test_avro_comes_out_as_json_and_messages_that_retention_took_are_reported(
    topic, target, trained_linear, caplog
):
    with SchemaRegistry() as registry:
        avro = replace(topic, registry=Registry(registry.url))
        send(avro, DEMO[:3])
        tag_all(topic, target, trained_linear, "--schema-registry", registry.url)
        send(avro, DEMO[3:9])
        with closing(topic.admin()) as admin:
            admin.delete_records({TopicPartition(topic.name, 0): 7})
        tag_all(topic, target, trained_linear, "--schema-registry", registry.url)
    assert [each["predicted"]["text"] for each in values(target)] == TEXTS[:3] + TEXTS[7:9]
    assert "no longer has offset 3" in caplog.text


def test_it_logs_in_and_names_each_right_that_it_lacks(broker, topic, target, trained_linear):
    create(topic)
    create(target)
    write(topic, numbered(range(3)))
    allow(topic, USER, ACLOperation.READ)
    allow(topic, "another", ACLOperation.READ, ResourceType.GROUP)
    allow(target, USER, ACLOperation.DESCRIBE)

    def attempt(status):
        login = "--sasl-username", USER, "--ssl-cafile", broker.certificate
        secured, variables = replace(topic, servers=broker.sasl), {"SLOTSTREAM_SASL_PASSWORD": PASSWORD}
        return tag_all(secured, target, trained_linear, *login, env=variables, status=status).stderr

    assert "denies access to the --group" in attempt(1)
    allow(topic, USER, ACLOperation.READ, ResourceType.GROUP)
    assert f"denies access to topic '{target.name}'" in attempt(1)
    allow(target, USER, ACLOperation.WRITE)
    attempt(0)
    assert [each["n"] for each in values(target)] == [0, 1, 2]


def test_a_join_outlasts_a_short_poll(topic):
    """Else one that ends while a slow batch is being tagged is lost."""
    create(topic)
    with closing(kafka_clients.Member(**topic.client_settings(), group_id=topic.name)) as joiner:
        joiner.subscribe([topic.name])
        joiner.poll(timeout_ms=1)
        assert joiner.group_metadata().generation_id > 0


@pytest.mark.slow
def test_two_members_share_follow_a_new_version_and_lose_nothing_to_a_kill(topic, target, linear, tmp_path):
    create(topic, 4)
    logs = tmp_path / "first.log", tmp_path / "second.log"

    def share(log):
        lines = [line for line in log.read_text().splitlines() if "Reading" in line]
        return json.loads(lines[-1].partition(topic.name)[2]) if lines else []

    with (
        member(topic, target, logs[0], "--state", linear) as first,
        member(topic, target, logs[1], "--state", linear) as second,
    ):
        first.wait_for(lambda: sorted(map(share, logs)) == [[0, 1], [2, 3]])
        write(topic, numbered(range(100), 4))
        first.wait_for(lambda: committed(topic) == 100)
        cli("train", write_events(tmp_path / "more.jsonl", DEMO[800:900]), "--state", linear)
        first.wait_for(lambda: all("version 2" in log.read_text() for log in logs))

        total = 100 + 8 * relay.MOST_RECORDS
        write(topic, numbered(range(100, total), 4))
        first.wait_for(lambda: (committed(topic) or 0) > 100)
        first.process.kill()
        write(topic, numbered(range(total, total := total + 100), 4))
        second.wait_for(lambda: committed(topic) == total)
        second.process.send_signal(signal.SIGTERM)
        assert second.process.wait(60) == 0

    answers = values(target, 4)
    assert {each["n"] for each in answers} == set(range(total))
    assert all(each["predicted"]["version"] == 1 + (each["n"] >= 100) for each in answers)
    for partition in range(4):
        firsts = list(dict.fromkeys(each["n"] for each in answers if each["n"] % 4 == partition))
        assert firsts == sorted(firsts)
    assert not any(text in log.read_text() for log in logs for text in TEXTS[:100])


def test_a_batch_whose_write_never_ended_is_done_again(topic, target, trained_linear, monkeypatch):
    def die(*_):
        raise SystemExit(9)

    create(topic)
    write(topic, numbered(range(5)))
    with monkeypatch.context() as patched:
        patched.setattr(kafka_clients.Producer, "send_batch", die)
        tag_all(topic, target, trained_linear, status=9)
    tag_all(topic, target, trained_linear)
    assert [each["n"] for each in values(target)] == list(range(5))


@pytest.mark.slow
def test_it_waits_for_a_published_model_and_a_topic_whose_answers_teach_nothing(
    topic, target, linear, tmp_path
):
    log, published = tmp_path / "tag.log", tmp_path / "published"
    with member(topic, target, log, "--follow", published) as tagger:
        tagger.wait_for(lambda: "no model" in log.read_text())
        cli("consume", "--state", linear, "--publish", published, "--until-idle", "--port", 0)
        tagger.wait_for(lambda: "does not exist" in log.read_text())
        create(topic)
        write(topic, numbered(range(900, 910)))
        tagger.wait_for(lambda: committed(topic) == 10)
    cli("consume", "--state", linear, *flags(target), "--until-idle", "--port", 0)
    status = cli_json("status", "--state", linear)
    assert (status["examples"], status["rejected_by_code"]) == (800, {"no_labels": 10})
    assert "is a model's answer" in str(status["latest_rejections"])


@pytest.mark.parametrize(
    ("more", "status", "message"),
    [
        (["--to-topic", "in"], 2, "must differ"),
        ([], 2, "--to-topic"),
        (["--to-topic", "out"], 1, "holds no model"),
    ],
)
def test_mistakes_get_a_clear_message(tmp_path, more, status, message):
    kafka = "--bootstrap-servers", f"127.0.0.1:{free_port()}", "--topic", "in"
    assert message in cli("tag", "--state", tmp_path / "typo", *kafka, *more, status=status).stderr
