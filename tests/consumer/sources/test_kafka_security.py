"""TLS and SASL against the real broker."""

import os
import signal
import socketserver
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from kafka.admin import ACL, ACLFilter, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from consumer.sources.kafka import KafkaSource
from slotstream import broker as connection
from slotstream.broker import Refused, Security, Topic
from slotstream.errors import SlotstreamError
from tests.broker.secure import KEY_PASSWORD, PASSWORD, USER
from tests.support.helpers import DEMO, child_of, cli, cli_json, started, wait_for, write_events
from tests.support.kafka import contents, drained, polled_until, send


def as_user(broker, **changes):
    security = {"sasl_username": USER, "sasl_password": PASSWORD, "ssl_cafile": broker.certificate}
    return broker.sasl, Security(**security | changes)


def with_certificate(broker, **changes):
    files = {"ssl_certfile": broker.client_certificate, "ssl_keyfile": broker.client_key}
    return broker.mutual, Security(
        **{"ssl_cafile": broker.certificate, "ssl_password": KEY_PASSWORD} | files | changes
    )


@pytest.mark.parametrize(
    ("login", "changes"), [(as_user, {"sasl_mechanism": "SCRAM-SHA-512"}), (with_certificate, {})]
)
def test_events_go_there_and_back(broker, topic, login, changes):
    servers, security = login(broker, **changes)
    send(secured := Topic(servers, topic.name, security), DEMO[:500])
    with closing(KafkaSource(secured, topic.name)) as source:
        assert contents(drained(source)) == DEMO[:500]


@pytest.mark.parametrize(
    ("login", "changes", "message"),
    [
        (as_user, {"sasl_password": "not-the-password"}, "user name or password"),
        (
            as_user,
            {"sasl_password": "not-the-password", "sasl_mechanism": "SCRAM-SHA-512"},
            "user name or password",
        ),
        (as_user, {"sasl_password": None}, "SLOTSTREAM_SASL_PASSWORD"),
        (as_user, {"sasl_mechanism": "SCRAM-SHA-256"}, "--sasl-mechanism"),
        (as_user, {"ssl_cafile": None}, "--ssl-cafile"),
        (with_certificate, {"ssl_password": None}, "SLOTSTREAM_SSL_PASSWORD"),
    ],
)
def test_a_wrong_credential_is_named(broker, monkeypatch, login, changes, message):
    monkeypatch.setattr(connection, "TIMEOUT_MS", 1200)
    servers, security = login(broker, **changes)
    with (
        pytest.raises(SlotstreamError, match=message) as raised,
        closing(KafkaSource(Topic(servers, "t", security), "g", patience=5)) as source,
    ):
        drained(source)
    assert "not-the-password" not in f"{raised.value} {security}"


def test_the_password_reaches_no_log_metric_file_or_subprocess(broker, topic, linear, tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTSTREAM_SASL_PASSWORD", PASSWORD)
    kafka = "--bootstrap-servers", broker.sasl, "--topic", topic.name
    kafka += "--sasl-username", USER, "--ssl-cafile", broker.certificate
    assert cli_json("produce", write_events(tmp_path / "events", DEMO[800:900]), *kafka) == {"delivered": 100}
    with started("consume", linear, *kafka) as daemon:
        daemon.wait_for(lambda: daemon.status()["examples"] == 900)
        cli("retrain", "--state", linear)
        os.kill(child := child_of(daemon), signal.SIGSTOP)
        seen = [Path(f"/proc/{child}/{name}").read_bytes() for name in ("cmdline", "environ")]
        os.kill(child, signal.SIGCONT)
        seen += [httpx.get(daemon.url + path).content for path in ("/metrics", "/v1/status")]
    seen += [path.read_bytes() for path in (daemon.log, *linear.rglob("*")) if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in seen)


def test_a_refusal_that_is_lost_in_the_hang_up_still_names_the_login(monkeypatch):
    class HangUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)

    monkeypatch.setattr(connection, "TIMEOUT_MS", 500)
    with socketserver.TCPServer(("127.0.0.1", 0), HangUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        security = Security("SASL_PLAINTEXT", sasl_username="user", sasl_password="password")
        source = KafkaSource(Topic(f"127.0.0.1:{server.server_address[1]}", "t", security), "g", patience=0)
        with (
            closing(source),
            pytest.raises(SlotstreamError, match=r"user name or password.*--sasl-mechanism PLAIN"),
        ):
            drained(source)
        server.shutdown()


def allow(topic, user, operation, kind=ResourceType.TOPIC):
    """Once a resource has one rule, all else is denied on it."""
    rule = f"User:{user}", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(kind, topic.name)
    with closing(topic.admin()) as admin:
        admin.create_acls([ACL(*rule)])
        wait_for(lambda: admin.describe_acls(ACLFilter(*rule))[0])


def test_write_is_enough_to_produce_and_read_is_enough_to_consume(broker, topic, caplog, monkeypatch):
    monkeypatch.setattr("consumer.sources.kafka.group._REST_SECONDS", 0.05)
    servers, security = as_user(broker)
    secured = Topic(servers, topic.name, security)
    send(topic, [])
    allow(topic, "another", ACLOperation.READ)
    allow(topic, "another", ACLOperation.READ, ResourceType.GROUP)
    with pytest.raises(Refused, match="needs WRITE"):
        send(secured, DEMO[:5])
    allow(topic, USER, ACLOperation.WRITE)
    send(secured, DEMO[:5])
    with closing(KafkaSource(secured, topic.name)) as source, pytest.raises(Refused, match="needs READ"):
        drained(source)
    allow(topic, USER, ACLOperation.READ)
    with closing(KafkaSource(secured, topic.name)) as source:
        assert contents(drained(source)) == DEMO[:5]
        source.acknowledge()
        polled_until(source, lambda _: "GroupAuthorizationFailed" in caplog.text)
        assert source.problems == []
