"""Compose and systemd. No container engine runs here, so the same command lines run as local processes."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import httpx
import pytest
import yaml
from kafka import KafkaProducer

from tests.broker import Broker, free_port
from tests.support.helpers import COMMAND, DEMO, ROOT, Daemon, Prometheus, need, promtool, running, wait_for

pytestmark = pytest.mark.external

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]


def compose_config(password):
    need("docker-compose")
    environment = os.environ | {"GRAFANA_PASSWORD": password}
    return subprocess.run(
        ["docker-compose", "config"], cwd=ROOT, env=environment, capture_output=True, text=True
    )


def test_compose_is_valid_only_once_a_password_is_chosen():
    assert (result := compose_config("chosen")).returncode == 0, result.stderr
    assert (result := compose_config("")).returncode != 0
    assert "set GRAFANA_PASSWORD" in result.stderr


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_is_pinned_checked_and_on_loopback(name):
    service = SERVICES[name]
    assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert "healthcheck" in service or name == "producer"
    mounted = [volume.split(":")[0] for volume in service.get("volumes", []) if volume.startswith(".")]
    assert all((ROOT / path).exists() for path in mounted)


def test_the_systemd_unit_is_valid(tmp_path):
    need("systemd-analyze")
    unit = tmp_path / "slotstream@.service"
    unit.write_text(
        (ROOT / "deploy" / unit.name).read_text().replace("/opt/slotstream/bin/slotstream", COMMAND)
    )
    result = subprocess.run(
        ["systemd-analyze", "verify", unit.with_stem("slotstream@orders")], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "slotstream@" not in result.stderr


def dashboard_queries():
    for path in (ROOT / "grafana/dashboards").glob("*.json"):
        board = json.loads(path.read_bytes())
        for target in board["annotations"]["list"] + [
            t for panel in board["panels"] for t in panel["targets"]
        ]:
            query = re.sub(r"\$(job|model|instance)", ".+", target["expr"])
            yield re.sub(r"\$__rate_interval|\$__range", "5m", query)


def test_the_stack_runs_and_every_panel_has_data(tmp_path):
    need("java", "mvn", "prometheus")
    ports = {port: free_port() for port in ("19092", "9092", "9093", "8750", "9090")}
    paths = {
        "/state": "state",
        "/etc/prometheus/": "",
        "=/prometheus": "tsdb",
        "/var/lib/kafka/data": "kafka",
    }

    def local(text):
        text = re.sub(r"0\.0\.0\.0|\b(kafka|consumer)(?=:\d)", "127.0.0.1", text)
        text = re.sub(rf"(?<=[:=])({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        text = re.sub(
            "|".join(paths), lambda path: "=" * path[0].count("=") + f"{tmp_path}/{paths[path[0]]}", text
        )
        return text.replace("--rate=5", "--rate=150")

    def start(name, program):
        command = map(local, SERVICES[name]["command"])
        return stack.enter_context(running(program, *command, log=tmp_path / f"{name}.log"))

    (tmp_path / "prometheus.yml").write_text(
        local((ROOT / "grafana/prometheus.yml").read_text()).replace(" 5s", " 1s")
    )
    shutil.copy(ROOT / "grafana/alerts.yml", tmp_path)
    environment = SERVICES["kafka"]["environment"].items()
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): local(value) for name, value in environment
    }
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path, ports["9092"], settings))
        start("prometheus", "prometheus")
        server = Prometheus(ports["9090"])
        daemon = Daemon(
            start("consumer", COMMAND), tmp_path / "state", ports["8750"], tmp_path / "consumer.log"
        )
        health_check = [sys.executable, *map(local, SERVICES["consumer"]["healthcheck"]["test"][2:])]
        daemon.wait_for(lambda: subprocess.run(health_check, capture_output=True).returncode == 0)
        daemon.wait_for(lambda: server.query('slotstream_healthy{model="utterances"}') == [1])
        assert start("producer", COMMAND).wait(400) == 0
        with closing(KafkaProducer(bootstrap_servers=broker.servers)) as producer:
            producer.send("utterances", b"not JSON").get()
        daemon.wait_for(lambda: daemon.status()["examples"] == len(DEMO) and daemon.retrains_judged())
        httpx.post(f"{daemon.url}/v1/tag", json={"texts": ["to Oslo"]}).raise_for_status()
        promtool("check", "metrics", input=httpx.get(f"{daemon.url}/metrics").text)
        for counter in ("query_texts_total", 'rejections_total{reason="bad_json"}'):
            wait_for(lambda counter=counter: server.query(f"slotstream_{counter} offset 2s") == [1], 30)

        queries = list(dashboard_queries())
        assert len(queries) > 30
        # As on a graph, data at any moment of the run counts.
        results = {query: server.query(f"max_over_time(({query})[5m:1s])") for query in queries}
        assert [query for query, values in results.items() if not any(map(math.isfinite, values))] == []
        rules = httpx.get(f"{server.url}/api/v1/rules").json()["data"]["groups"][0]["rules"]
        assert {rule["health"] for rule in rules} == {"ok"}
