"""Kills, a full disk and damaged files, against real processes."""

import resource

import httpx
import pytest

import slotstream
from consumer.retrain.job import Job
from consumer.retrain.process import SubprocessRetrainer
from consumer.store import history
from slotstream.checkpoints import Checkpoints
from slotstream.errors import SlotstreamError
from slotstream.taggers import Recipe
from slotstream.threads import cpu_quotas
from tests import kills
from tests.support.helpers import DEMO, cli, cli_json, f1_on, started, wait_for, write_events
from tests.support.loop import Loop


def test_a_few_kills_lose_nothing(topic, tmp_path):
    assert kills.run(tmp_path / "state", topic, kills=4, seed=1, pause=1)["examples"] > 900


@pytest.mark.parametrize("room", [4096, 600_000], ids=["for the store", "for a checkpoint"])
@pytest.mark.slow
def test_with_no_room_the_daemon_answers_on_and_then_catches_up(linear, room):
    with started("consume", linear) as daemon:
        _, most = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        write_events(linear / "inbox.jsonl", DEMO[800:900])
        daemon.wait_for(lambda: "cannot be written" in httpx.get(f"{daemon.url}/healthz").text)
        answer = httpx.post(f"{daemon.url}/v1/tag", json={"texts": ["Oslo weather"]}).json()
        assert answer["results"][0]["version"] == slotstream.load(linear).version == 1
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (most, most))
        daemon.wait_for(
            lambda: httpx.get(f"{daemon.url}/healthz").is_success and daemon.status()["version"] > 1
        )
        assert daemon.status()["examples"] == 900
    assert not list(linear.rglob("*.partial"))


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "one bit": lambda path: path.write_bytes(
        (old := path.read_bytes())[:-9] + bytes([old[-9] ^ 1]) + old[-8:]
    ),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(linear, damage, caplog):
    loop = Loop(linear)
    with loop.stack:
        loop.start().send(DEMO[800:1000])
        DAMAGE[damage](Checkpoints(linear).path(3))
        assert slotstream.load(linear).version == 2
        assert "00000003.safetensors is" in caplog.text
        loop.start().settle()
    assert [(entry.reason, entry.version) for entry in loop.entries[2:]] == [
        ("damaged", 2),
        ("within_epsilon", 4),
    ]
    assert "fell back" in cli("history", "--state", linear).stdout
    assert loop.entries[-1].offsets == loop.entries[1].offsets


def test_with_every_checkpoint_and_the_pointer_damaged_all_is_learned_again(linear):
    for path in linear.glob("checkpoints/*"):
        path.write_bytes(b"")
    assert "current.json is damaged" in cli("query", "hi", "--state", linear, status=1).stderr
    assert cli_json("retrain", "--state", linear)["outcome"] == "swap"
    assert f1_on(slotstream.load(linear), DEMO[800:900]) > 90


def test_a_checkpoint_of_a_newer_format_is_refused_and_not_passed_over(linear, monkeypatch):
    checkpoints = Checkpoints(linear)
    with monkeypatch.context() as patch:
        checkpoint = checkpoints.read(1)
        patch.setattr("slotstream.checkpoints.FORMAT", 99)
        checkpoints.save(2, checkpoint)
    checkpoints.serve(checkpoints.pointer()._replace(version=2))
    with pytest.raises(SlotstreamError, match="format 99"):
        slotstream.load(linear)


def test_a_retrain_that_writes_a_broken_result_has_failed(linear):
    retrainer = SubprocessRetrainer(linear)
    retrainer.start(Job(linear, Recipe("linear"), 0, None), untrained=None)
    assert retrainer.child.process.wait(60) == 0
    DAMAGE["one bit"](linear / "retrain" / "model.safetensors")
    assert "checksum" in wait_for(retrainer.collect).error


def test_decisions_are_pruned_and_still_counted(linear, monkeypatch):
    monkeypatch.setattr(history, "MOST_KEPT", 2)
    loop = Loop(linear)
    with loop.stack:
        loop.start().send(DEMO[800:1100])
        assert history.read(loop.store) == loop.entries[-2:]
        assert history.totals(loop.store)["incremental"] == 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, [2]),
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "100000 100000"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_a_container_limits_the_cores(tmp_path, files, cores):
    for name, content in {"../../../proc/self/cgroup": "0::/a/b", **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content + "\n")
    assert cpu_quotas(tmp_path) == cores
