"""Avro, against confluent-kafka's own serialisers; and Kafka Connect's envelope."""

import gzip
import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import httpx
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka import KafkaProducer

from consumer.sources.file import FileSource
from consumer.sources.kafka import KafkaSource
from consumer.sources.unwrapping import Unwrapper
from producer import avro
from slotstream.errors import SlotstreamError
from slotstream.events import Event, decode, encode
from slotstream.registry import Registry, RegistryDown
from tests.broker import free_port
from tests.support.helpers import DEMO, cli, cli_json, marked, started, untimed, write_events
from tests.support.kafka import contents, drained, flags, polled_until, send
from tests.support.registry import SchemaRegistry

OSLO = Event(marked("🚕 to [Oslo](city)", "book"), "7", updated_at=1_800_000_000.0)
SPAN = {
    "type": "record",
    "name": "shop.Span",
    "fields": [
        {"name": "start", "type": "long"},
        {"name": "end", "type": "long"},
        {"name": "label", "type": "string"},
    ],
}
THEIRS = {
    "type": "record",
    "name": "shop.Utterance",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "text", "type": "string"},
        {"name": "spans", "type": {"type": "array", "items": "shop.Span"}},
        {"name": "intent", "type": {"type": "enum", "name": "Intent", "symbols": ["book"]}},
        {"name": "deleted", "type": ["null", "boolean"], "default": None},
        {"name": "updated_at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "audio", "type": "bytes"},
    ],
}
RECORD = json.loads(encode(OSLO)) | {
    "id": 7,
    "audio": b"\xff",
    "updated_at": datetime.fromtimestamp(OSLO.updated_at, UTC),
}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


@pytest.fixture
def registry():
    with SchemaRegistry() as server:
        yield server


def serialised(registry, record=RECORD, headers=None):
    """By Confluent's serialiser, with a schema that refers to another."""
    client = SchemaRegistryClient({"url": registry.url})
    client.register_schema("span", Schema(json.dumps(SPAN), "AVRO"))
    schema = Schema(json.dumps(THEIRS), "AVRO", [SchemaReference("shop.Span", "span", 1)])
    settings = BY_TOPIC | ({} if headers is None else {"schema.id.serializer": header_schema_id_serializer})
    return AvroSerializer(client, schema, conf=settings)(
        record, SerializationContext("t", MessageField.VALUE, headers)
    )


def content(value, registry=None):
    return Unwrapper(registry and Registry(registry.url)).row("t", 0, value).content


def test_confluents_avro_is_read_with_one_look_for_each_schema(registry):
    value, unwrapper = serialised(registry), Unwrapper(Registry(registry.url))
    before = registry.requests
    assert [unwrapper.row("t", n, value).content for n in range(3)] == [OSLO] * 3
    assert registry.requests == before + 2


def test_confluent_reads_all_that_we_write(registry):
    everything = OSLO._replace(holdout=False, restore=True, numbered=True, labeller="ann", pin=True)
    as_avro = avro.encoder(Registry(registry.url), "t")
    read = AvroDeserializer(SchemaRegistryClient({"url": registry.url}), conf=BY_TOPIC)
    for event in (everything, OSLO._replace(deleted=True), Event(marked("no slots")), *DEMO[:50]):
        record = read(as_avro(event), SerializationContext("t", MessageField.VALUE))
        assert decode(json.dumps({k: v for k, v in record.items() if v is not None}).encode()) == decode(
            encode(event)
        )
        assert content(as_avro(event), registry) == decode(encode(event))
    assert [each["subject"] for each in registry.schemas] == ["t-value"]


@pytest.mark.parametrize(
    "fields",
    [
        {
            "text": "to NYC",
            "spans": [{"start": 3, "end": 6, "label": "city", "canonical": "New York"}],
            "partial": True,
        },
        {"text": "at 6", "intent": "book", "expects": ["time"]},
        {"slot": "city", "value": "New York", "synonyms": ["NYC"]},
        {"slot": "booking", "pattern": "[A-Z]{2}", "deleted": True},
    ],
)
def test_avro_carries_partial_spans_canonical_values_lists_and_patterns(registry, monkeypatch, fields):
    monkeypatch.setattr(avro, "encode", lambda _: json.dumps(fields))
    value = avro.encoder(Registry(registry.url), "t")(OSLO)
    assert json.loads(Unwrapper(Registry(registry.url)).payload(value)) == fields


def test_a_field_that_the_schema_lacks_is_never_dropped_in_silence(registry, monkeypatch):
    monkeypatch.setattr(avro, "encode", lambda _: b'{"text": "hi", "later": 1}')
    with pytest.raises(ValueError, match="later"):
        avro.encoder(Registry(registry.url), "t")(OSLO)


def test_what_cannot_be_read_is_rejected_by_its_name(registry):
    value = serialised(registry)
    protobuf = registry.register("p", {"schema": "message M {}", "schemaType": "PROTOBUF"})["id"]
    broken = registry.register("b", {"schema": '{"type": "nothing"}'})["id"]
    for bad, name in [
        (b"\0" + protobuf.to_bytes(4) + b"\0\n\x04Oslo", "Protobuf"),
        (b"\0" + broken.to_bytes(4) + b"\x08Oslo", "not valid Avro"),
        (b"\0\0\0\0\x63\x08Oslo", "schema 99 is unknown"),
        (value[:-9], "does not fit schema 2"),
        (value + b"more", "left over"),
        (value[:3], "cut short"),
        (b"\3\0" + bytes(16) + b"\x08Oslo", "Glue"),
        (b"\xc3\1" + bytes(8) + b"\x08Oslo", "single-object"),
        (b"Obj\1...", "container"),
        (gzip.compress(encode(OSLO), mtime=0), "gzip"),
        (encode(OSLO).decode().encode("utf-16-be"), "UTF-16"),
    ]:
        error = content(bad, registry)
        assert name in str(error)
        assert "Oslo" not in str(error)
    assert "Avro needs --schema-registry" in str(content(value))


def test_framed_json_needs_no_schema(registry):
    known = registry.register("j", {"schema": "{}", "schemaType": "JSON"})["id"]
    for number, asked in (known, registry), (99, registry), (known, None):
        assert content(b"\0" + number.to_bytes(4) + encode(OSLO), asked) == OSLO


@pytest.mark.parametrize("failure", [404, 429, 500, 503, 200])
def test_only_the_registrys_own_no_rejects_an_event(registry, failure):
    value, registry.failure = serialised(registry), failure
    with pytest.raises(RegistryDown, match=registry.url):
        content(value, registry)


def test_a_registry_may_be_gone_or_want_a_login(registry):
    value, registry.login = serialised(registry), b"key:hunter2"
    right = Registry(registry.url, "key", "hunter2")
    assert Unwrapper(right).row("t", 0, value).content == OSLO
    for wrong, cause in (
        (replace(right, username="ann"), "username"),
        (replace(right, url=f"http://127.0.0.1:{free_port()}"), "no answer"),
    ):
        with pytest.raises(RegistryDown, match=cause) as raised:
            Unwrapper(wrong).row("t", 0, value)
        assert "hunter2" not in f"{raised.value} {wrong}"
    for url in ("http://key:hunter2@127.0.0.1", "127.0.0.1:8081", "http://a:1,http://b:2"):
        with pytest.raises(SlotstreamError, match="--schema-registry") as raised:
            Registry(url)
        assert "hunter2" not in str(raised.value)


def test_connects_envelope_is_opened_in_a_topic_or_a_file(tmp_path):
    def enveloped(payload):
        return json.dumps({"schema": {"type": "struct", "fields": []}, "payload": payload}).encode()

    fields = json.loads(encode(OSLO))
    assert content(enveloped(fields | {"deleted": None, "tags": None})) == OSLO
    assert content(enveloped(json.dumps(fields))) == OSLO
    assert content(enveloped(None)) is None
    assert content(enveloped({"text": "hi"})).code == "no_labels"
    assert content(json.dumps(fields | {"schema": 1, "payload": {}}).encode()) == OSLO
    (path := tmp_path / "events.jsonl").write_bytes(enveloped(fields) + b"\n")
    with closing(FileSource(path)) as source:
        assert contents(source.poll(10, 0)) == [OSLO]


def test_produce_writes_avro_and_a_schema_may_be_named_in_a_header(topic, registry, tmp_path):
    cli(
        "produce",
        write_events(tmp_path / "events", DEMO[:20]),
        *flags(topic),
        "--schema-registry",
        registry.url,
    )
    with closing(KafkaSource(topic, topic.name)) as source:
        assert {row.payload[:5] for row in drained(source)} == {b"\0\0\0\0\1"}
    with closing(KafkaProducer(bootstrap_servers=topic.servers)) as producer:
        value = serialised(registry, headers=(headers := []))
        producer.send(topic.name, value, headers=headers).get()
    with closing(KafkaSource(replace(topic, registry=Registry(registry.url)), topic.name)) as source:
        assert set(untimed(contents(drained(source)))) == {*DEMO[:20], *untimed([OSLO])}


def test_events_wait_in_order_while_the_registry_is_down(topic, registry, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka.watcher.LOOK_EVERY_SECONDS", 0.2)
    with_avro = replace(topic, registry=Registry(registry.url))
    for target, events in (topic, DEMO[:5]), (with_avro, DEMO[5:10]), (topic, DEMO[10:15]):
        send(target, events)
    registry.failure, before = 503, registry.requests
    with closing(KafkaSource(with_avro, topic.name)) as source:
        assert contents(polled_until(source, lambda _: registry.requests > before + 2)) == DEMO[:5]
        assert "schema registry" in source.problems[0]
        assert not source.is_caught_up()
        registry.failure = None
        assert contents(drained(source)) == DEMO[5:15]


def test_avro_that_was_rejected_for_want_of_a_registry_can_be_retried(topic, registry, linear):
    with_avro = replace(topic, registry=Registry(registry.url))
    send(with_avro, DEMO[800:810])
    with started("consume", linear, *flags(topic), "--until-idle") as daemon:
        assert daemon.process.wait(400) == 0
    send(with_avro, DEMO[810:820])
    registry.failure = 500
    with started("consume", linear, *flags(topic), "--schema-registry", registry.url) as daemon:
        daemon.wait_for(lambda: "schema registry" in httpx.get(f"{daemon.url}/healthz").text)
        assert "answered 500" in cli("rejections", "--retry", "--state", linear, status=1).stderr
        assert daemon.status()["rejected"] == 10
        registry.failure = None
        daemon.wait_for(lambda: daemon.status()["examples"] == 810)
        assert sum(cli_json("rejections", "--retry", "--state", linear)["outcomes"].values()) == 10
    assert (daemon.status()["examples"], daemon.status()["rejected"]) == (820, 0)
