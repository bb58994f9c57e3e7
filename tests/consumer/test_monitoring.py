"""Dashboards, alerts and metrics."""

from contextlib import closing
from dataclasses import replace

import httpx
import pytest
import yaml
from prometheus_client import generate_latest

from consumer import daemon
from consumer.health import Health
from consumer.metrics import MOST_SLOT_NAMES, WORST_SLOTS, Metrics
from consumer.sources.file import FileSource
from consumer.status import FolderReports
from consumer.store.database import open_for_writing
from consumer.store.records import SERVED, LabelScore
from consumer.web.access import Access
from grafana.generate import dashboards
from tests.broker import free_port
from tests.support.helpers import ROOT, promtool


def test_the_committed_dashboards_are_current():
    for path, content in dashboards().items():
        assert path.read_text("utf-8") == content, "run `python grafana/generate.py`"


@pytest.mark.parametrize(
    "command", ["test rules grafana/alerts_test.yml", "check config grafana/prometheus.yml"]
)
@pytest.mark.external
def test_promtool_accepts_the_rules(command):
    promtool(*command.split())


def test_every_alert_is_tested_and_has_advice():
    (group,) = yaml.safe_load((ROOT / "grafana/alerts.yml").read_bytes())["groups"]
    for name in ("grafana/alerts_test.yml", "docs/operations.md"):
        content = (ROOT / name).read_text("utf-8")
        assert [rule["alert"] for rule in group["rules"] if rule["alert"] not in content] == []


def test_every_metric_is_documented(trained):
    documented = (ROOT / "docs/settings.md").read_text("utf-8")
    names = [
        family.name for family in Metrics(FolderReports(trained)).collect() if "slotstream" in family.name
    ]
    assert [name for name in names if name.removeprefix("slotstream_") not in documented] == []


@pytest.mark.external
def test_slot_names_are_bounded_and_stay_text(state):
    metrics, seen = Metrics(FolderReports(state)), set()
    with open_for_writing(state) as store:
        for round_number in range(30):
            slots = {f'{round_number}"}} 1\n\\{n}': LabelScore(0, 0, n, 30) for n in range(50)}
            SERVED.write(store, replace(SERVED.read(store), slots=slots))
            (family,) = [each for each in metrics.collect() if each.name == "slotstream_slot_f1"]
            assert len(family.samples) <= WORST_SLOTS
            assert min(sample.value for sample in family.samples) == 0
            seen |= {sample.labels["slot"] for sample in family.samples}
            if round_number == 0:
                promtool("check", "metrics", input=generate_latest(metrics).decode())
    assert len(seen) == MOST_SLOT_NAMES + 1


def test_a_start_that_never_ends_is_unhealthy(tmp_path):
    (inbox := tmp_path / "inbox.jsonl").touch()
    with closing(FileSource(inbox)) as source:
        assert Health(source, None, stuck_after=600).problems() == []
        assert "has been starting" in Health(source, None, stuck_after=0).problems()[0]


def test_the_first_scrape_already_carries_the_models_name(tmp_path, monkeypatch):
    access = Access(port=free_port())

    def scrape_while_starting(*_):
        raise InterruptedError(httpx.get(f"http://127.0.0.1:{access.port}/metrics").text)

    monkeypatch.setattr(daemon, "choose_recipe", scrape_while_starting)
    (inbox := tmp_path / "inbox.jsonl").touch()
    settings = daemon.DaemonSettings(tmp_path / "state", access, name="orders")
    with pytest.raises(InterruptedError, match='model="orders"') as scraped:
        daemon.run(settings, lambda: FileSource(inbox), print, lambda: True, print)
    assert 'model="state"' not in str(scraped.value)
