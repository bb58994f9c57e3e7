import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from consumer.status import read_status
from producer import readers
from producer.demo_data import demo_events
from slotstream.cli import main
from slotstream.events import Event, Row, encode
from slotstream.scoring import Report
from slotstream.utterance import Span, Utterance
from tests.broker import free_port

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("slotstream"))
DEMO = list(demo_events())


def need(*tools):
    """Skip without these programs. Under CI, where they must be installed, fail."""
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(missing)} on the PATH")


def marked(markup, intent=None):
    """An utterance from "fly to [Oslo](city)"."""
    text, *pieces = re.split(r"\[(.*?)\]\((.*?)\)", markup)
    spans = []
    for value, label, words in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        spans.append(Span(len(text), len(text) + len(value), label))
        text += value + words
    return Utterance(text, tuple(spans), intent)


def relabelled(events, rename):
    return [
        Event(u._replace(spans=tuple(s._replace(label=rename(s.label)) for s in u.spans))) for u, *_ in events
    ]


def holds_text(state, text):
    return any(text.encode() in path.read_bytes() for path in state.rglob("*") if path.is_file())


def untimed(events):
    """Without the time that `produce` gives them."""
    return [event._replace(updated_at=None) for event in events]


def rows(events, first=0):
    return [
        Row("test", offset, e if isinstance(e, Event) else Event(e)) for offset, e in enumerate(events, first)
    ]


def write_events(path, events):
    with path.open("ab") as file:
        file.writelines(encode(event) + b"\n" for event in events)
    return path


def f1_on(tagger, events):
    utterances = [event.utterance for event in events]
    return Report().add(utterances, tagger.tag([each.text for each in utterances])).overall.f1


def cli(*arguments, status=0, **options):
    """Run a command in this process, which spares importing torch again."""
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def children_of(pid):
    """Those that have become retrains."""
    need("pgrep")
    found = subprocess.run(["pgrep", "-P", str(pid), "-f", "retrain-child"], capture_output=True)
    return list(map(int, found.stdout.split()))


def child_of(daemon):
    return daemon.wait_for(lambda: children_of(daemon.process.pid))[0]


def promtool(*arguments, **options):
    need("promtool")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, cwd=ROOT, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def read(*sources, **how):
    return [row.content for row in readers.read([str(source) for source in sources], **how)]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextmanager
def running(*command, log, **options):
    with log.open("ab") as file:
        process = subprocess.Popen([str(part) for part in command], stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        if sys.exception():
            print(log.read_text()[-6000:])


class Daemon:
    def __init__(self, process, state, port, log):
        self.process, self.state, self.port, self.log = process, state, port, log
        self.url = f"http://127.0.0.1:{port}"

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, f"the daemon has exited with {self.process.returncode}"
            return condition()

        return wait_for(met)

    def status(self):
        return read_status(self.state)

    def retrains_judged(self):
        """Whether one wins against the updates that were made meanwhile depends on timing."""
        count = partial(self.metric, "slotstream_decisions_total")
        return count(kind="swap") + count(kind="discard") - count(reason="failed")

    def metric(self, name, **labels):
        families = text_string_to_metric_families(httpx.get(f"{self.url}/metrics", timeout=30).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None


@contextmanager
def started(command, state, *arguments, port=None, follow=None, **options):
    """With `follow`, a replica is told nothing of `state`, beside which its log lies."""
    port = port or free_port()
    log = state.with_name(f"{command}-{port}.log")
    followed = ("--follow", follow) if follow else ("--state", state)
    with running(COMMAND, command, *followed, "--port", port, *arguments, log=log, **options) as process:
        daemon = Daemon(process, state, port, log)
        daemon.wait_for(lambda: "Listening on" in log.read_text())
        yield daemon


class Prometheus:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def query(self, expression):
        try:
            answer = httpx.get(f"{self.url}/api/v1/query", params={"query": expression})
        except httpx.TransportError:
            return []
        assert answer.status_code in (200, 503), answer.text
        results = answer.json()["data"]["result"] if answer.is_success else []
        return [float(result["value"][1]) for result in results]


@contextmanager
def prometheus(folder, target_port):
    need("prometheus")
    job = {"job_name": "slotstream", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = folder / "prometheus.json"
    config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))
    port = free_port()
    flags = [f"--config.file={config}", f"--storage.tsdb.path={folder}/tsdb"]
    with running(
        "prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}", log=folder / "prometheus.log"
    ):
        yield Prometheus(port)
