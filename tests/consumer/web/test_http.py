"""The HTTP API of a real daemon and a real replica."""

import json
import os
import resource
import signal
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import pytest

import slotstream
from consumer.status import FolderReports
from consumer.store.database import open_for_writing
from consumer.web import batcher, connections
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.batcher import Batcher, Overloaded
from consumer.web.server import serving
from slotstream.api import MAX_BODY_BYTES, MAX_TEXTS, Client
from slotstream.utterance import PredictedSpan, Prediction, Query, RankedIntent
from tests.support.helpers import DEMO, Daemon, cli, cli_json, started, write_events

TEXTS = [event.utterance.text for event in DEMO[:20]]


@pytest.fixture(scope="module")
def replica(trained):
    with started("serve", trained) as replica:
        yield replica


def tag(server, texts, **options):
    return httpx.post(f"{server.url}/v1/tag", json={"texts": texts}, timeout=60, **options)


def test_http_python_and_the_command_line_agree(replica, trained):
    texts = ["🚕 to Bergen", "", *TEXTS]
    expected = [prediction.to_dict() for prediction in slotstream.load(trained).tag(texts)]
    assert tag(replica, texts).json() == {"results": expected}
    lines = cli("query", *texts, "--url", replica.url, "--json").stdout.splitlines()
    assert [json.loads(line) for line in lines] == expected
    assert tag(replica, []).json() == {"results": []}
    by_url = cli_json("status", "--url", replica.url, env={"SLOTSTREAM_STATE": "outranked"})
    assert by_url == cli_json("status", "--state", trained) | {"problems": []}


def test_context_and_rankings_reach_the_model_by_every_way(replica, trained):
    texts, asking = ["Oslo", Query("Oslo", ("origin",)), ""], {"expects": ["destination", "day"], "top": 2}
    expected = slotstream.load(trained).tag(texts, **asking)
    assert [each.expects for each in expected[:2]] == [("day", "destination"), ("origin",)]
    assert Client(replica.url, None).tag(texts, **asking) == expected
    body = {
        "texts": ["Oslo", {"text": "Oslo", "expects": ["origin"]}, {"text": "", "expects": None}],
        **asking,
    }
    answer = httpx.post(f"{replica.url}/v1/tag", json=body, timeout=60)
    assert answer.json()["results"] == [each.to_dict() for each in expected]
    by_url = cli_json("query", "Oslo", "--url", replica.url, "--expects", "day", "--top", 2)
    assert (by_url["expects"], len(by_url["intent_ranking"])) == (["day"], 2)


def test_the_client_reads_the_answers_of_the_first_release():
    span = {"start": 0, "end": 4, "label": "city", "value": "Oslo", "confidence": 0.5}
    result = {"text": "Oslo", "spans": [span], "intent": "go", "intent_confidence": 0.5, "version": 2}
    client = Client("localhost", None)
    answering = httpx.MockTransport(lambda _: httpx.Response(200, json={"results": [result]}))
    client._http = httpx.Client(transport=answering)
    assert client.tag(["Oslo"], top=2) == [Prediction("Oslo", [PredictedSpan(**span)], "go", 0.5, 2)]


def test_texts_out_of_scope_and_unsure_are_counted(trained_linear):
    class Scripted:
        def tag(self, texts, top):
            weak = PredictedSpan(0, 1, "day", "a", 0.4)
            answers = {
                "sure": Prediction("", [], "go", 0.9),
                "no intents": Prediction("", []),
                "strange": Prediction("", [], "go", 0.9, out_of_scope=True),
                "weak intent": Prediction("", [], "go", 0.4),
                "weak spans": Prediction("", [weak, weak], "go", 0.9),
            }
            return [answers[text] for text in texts]

    service = Service(FolderReports(trained_linear), list)
    service.serve(Scripted())
    with serving(service, Access()) as address:
        server = Daemon(None, None, httpx.URL(address).port, None)
        tag(server, ["sure", "no intents", "strange", "weak intent", "weak spans"])
        counts = [
            server.metric(f"slotstream_query_texts_{kind}total") for kind in ("", "out_of_scope_", "unsure_")
        ]
    assert counts == [5, 1, 2]


def test_the_client_keeps_within_the_limits(replica):
    texts = ["hi"] * (MAX_TEXTS + 1) + ["é" * 19_000] * 30
    assert cli("query", *texts, "--url", replica.url).stdout.count("\n") == len(texts)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"private", 422, "Invalid JSON"),
        (b'{"text": "private"}', 422, "texts: Field required"),
        (b'{"texts": "private"}', 422, "array"),
        (b'{"texts": ["private", 5]}', 422, "texts.1"),
        (b'{"texts": [{"txt": "private"}]}', 422, "texts.0.text: Field required"),
        (b'{"texts": [{"text": "private", "expects": "day"}]}', 422, "texts.0.expects"),
        (json.dumps({"texts": ["a"], "expects": ["private" * 30]}), 422, "1 to 200 characters"),
        (b'{"texts": ["private"], "top": -1}', 422, "top: "),
        (b'{"texts": ["\\ud83d"]}', 422, "Invalid JSON"),
        (json.dumps({"texts": ["a"] * (MAX_TEXTS + 1)}), 422, "at most 1000"),
        (json.dumps({"texts": ["private" * 3000]}), 422, "at most 20000"),
        (iter([b" " * MAX_BODY_BYTES, b" "]), 413, "1000000 bytes"),
    ],
    ids=lambda value: "" if not isinstance(value, int) else None,
)
def test_a_bad_request_is_told_why(replica, body, status, cause):
    answer = httpx.post(f"{replica.url}/v1/tag", content=body)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert "private" not in answer.text


def test_the_api_is_described_and_shows_no_stored_utterance(replica):
    description = httpx.get(f"{replica.url}/openapi.json").json()
    paths = {"/v1/status", "/v1/history", "/metrics", "/healthz", "/readyz"}
    assert description["paths"].keys() == paths | {"/v1/tag", "/model/parse"}
    assert "$ref" not in json.dumps(description["paths"]["/v1/tag"]["post"]["requestBody"])
    assert "version" in description["components"]["schemas"]["Prediction"]["properties"]
    for path in paths:
        answer = httpx.get(replica.url + path)
        assert answer.status_code == 200
        assert not any(event.utterance.text in answer.text for event in DEMO[:800])


def test_without_a_token_only_loopback_names_are_answered(replica):
    for host, status in ("localhost:1", 200), ("[::1]:1", 200), ("rebound.example", 403):
        assert tag(replica, ["hi"], headers={"Host": host}).status_code == status


@pytest.mark.parametrize("command", ["serve", "consume"])
def test_another_address_needs_a_token_or_a_choice(trained, command):
    assert "--no-auth" in cli(command, "--state", trained, "--host", "0.0.0.0", status=1).stderr


@pytest.mark.slow
def test_a_token_guards_all_but_the_health_checks(trained):
    with started("serve", trained, env=os.environ | {"SLOTSTREAM_TOKEN": "s3cret"}) as server:
        for path in ("/v1/status", "/v1/history", "/metrics"):
            assert httpx.get(server.url + path).status_code == 401
        assert httpx.get(f"{server.url}/healthz").status_code == 200
        assert "401" in cli("query", "hi", "--url", server.url, "--token", "wrong", status=1).stderr
        assert cli_json("query", "hi", "--url", server.url, "--token", "s3cret")["version"] == 1
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    assert "s3cret" not in server.log.read_text()


@pytest.mark.slow
def test_queries_never_fail_from_no_model_through_updates_a_retrain_and_a_swap(tmp_path):
    state = tmp_path / "state"
    with open_for_writing(state):
        pass
    with (
        started("consume", state, "--log-json", "--epochs", 30) as daemon,
        started("serve", state) as replica,
    ):
        for server in (daemon, replica):
            assert (answer := tag(server, ["hi"])).status_code == 503
            assert "no model" in answer.json()["detail"]
            assert httpx.get(f"{server.url}/readyz").status_code == 503
            assert httpx.get(f"{server.url}/healthz").status_code == 200
        write_events(state / "inbox.jsonl", DEMO[:150])
        daemon.wait_for(lambda: httpx.get(f"{replica.url}/readyz").is_success)
        write_events(state / "inbox.jsonl", DEMO[150:250])

        def versions_until_the_swap(server):
            seen = []

            def swapped():
                status = daemon.status()
                (result,) = tag(server, ["Oslo weather"]).raise_for_status().json()["results"]
                seen.append(result["version"])
                return status["decisions"]["swap"] and result["version"] >= status["version"]

            daemon.wait_for(swapped)
            return seen

        with ThreadPoolExecutor() as pool:
            for seen in pool.map(versions_until_the_swap, [daemon, replica, daemon]):
                assert seen == sorted(seen)
                assert seen[-1] > seen[0]
        assert daemon.status()["examples"] == 250
    lines = [json.loads(line) for line in daemon.log.read_text().splitlines()]
    assert sum("kind" in line for line in lines) == sum(daemon.status()["decisions"].values())
    assert not any(text in daemon.log.read_text() for text in TEXTS)


@pytest.mark.slow
def test_a_stuck_loop_is_unhealthy_and_still_answers(state):
    with (
        started("consume", state, "--stuck-after", 2) as daemon,
        closing(sqlite3.connect(state / "store.sqlite")) as blocker,
    ):
        blocker.execute("BEGIN IMMEDIATE")
        write_events(state / "inbox.jsonl", DEMO[800:801])
        daemon.wait_for(lambda: "on one batch" in httpx.get(f"{daemon.url}/healthz").text)
        assert tag(daemon, ["hi"]).status_code == 200


HALF_A_REQUEST = b"POST /v1/tag HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"


@pytest.mark.slow
def test_more_idle_clients_than_open_files_stop_neither_learning_nor_answers(linear):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with started("consume", linear, preexec_fn=limit_files) as daemon:
        with ExitStack() as stack:
            for number in range(2100):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
                client.sendall(HALF_A_REQUEST * (number % 2))
            write_events(linear / "inbox.jsonl", DEMO[800:900])
            daemon.wait_for(lambda: tag(daemon, ["hi"]).json()["results"][0]["version"] == 2)
            assert daemon.metric("process_open_fds") < 500
        daemon.wait_for(lambda: daemon.metric("slotstream_queries_total", code="499") > 100)
        assert daemon.metric("slotstream_queries_total", code="500") == 0
    assert "Traceback" not in daemon.log.read_text()


@pytest.mark.parametrize(
    "sent", [b"", b"GET /heal", HALF_A_REQUEST], ids=["nothing", "half a line", "half a body"]
)
def test_a_client_that_keeps_us_waiting_is_dropped(trained_linear, monkeypatch, sent):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 0.2)
    with (
        serving(Service(FolderReports(trained_linear), list), Access()) as address,
        socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=15) as client,
    ):
        client.sendall(sent)
        with suppress(ConnectionResetError):
            assert client.recv(1) == b""


def test_an_answer_that_takes_us_long_is_still_given(trained_linear, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1)
    service = Service(FolderReports(trained_linear), lambda: time.sleep(2.5) or [])
    with serving(service, Access()) as address:
        assert httpx.get(f"{address}/v1/status", timeout=60).is_success


def test_requests_that_arrive_together_are_tagged_together(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING_CHARACTERS", 200)
    batches, busy, carry_on = [], threading.Event(), threading.Event()

    class SlowModel:
        def tag(self, texts, top):
            busy.set()
            carry_on.wait()
            batches.append(texts)
            ranking = [RankedIntent(name, 0.1) for name in "xyz"]
            return [Prediction(query, [], intent_ranking=ranking[:top] or None) for query in texts]

    queue = Batcher(SlowModel)
    requests = [["a"], ["b", "c"], [], [Query("d", ("day",))]]
    answers = [queue.submit(requests[0])]
    busy.wait()
    answers += map(queue.submit, requests[1:], [1, 3, 0])
    with pytest.raises(Overloaded):
        queue.submit(["e" * 150])
    carry_on.set()
    assert [[prediction.text for prediction in answer.result()] for answer in answers] == requests
    assert batches == [["a"], ["b", "c", Query("d", ("day",))]]
    rankings = [each.intent_ranking for answer in answers for each in answer.result()]
    assert [ranking and len(ranking) for ranking in rankings] == [None, 1, 1, None]
    queue.close()
