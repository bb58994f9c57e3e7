"""Retrains and sweeps on a real Ray cluster of two nodes, on loopback."""

import json
import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

import slotstream
from slotstream.checkpoints import Checkpoints
from slotstream.taggers.neural import ensemble
from tests.broker import free_port
from tests.support.helpers import COMMAND, DEMO, cli, cli_json, f1_on, started, wait_for, write_events

pytestmark = pytest.mark.slow

VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then keeps to loopback.
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # With it, Ray Client's server sometimes dies as it forks.
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_gcs_rpc_server_reconnect_timeout_s": "5",
    "RAY_health_check_period_ms": "1000",
}
LONG = "--epochs", 10  # So that there is time to kill something.


class Node:
    def __init__(self, node):
        self._started = [
            psutil.Process(each.process.pid) for kind in node.all_processes.values() for each in kind
        ]

    def processes(self):
        found = []
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                found += [process, *process.children(recursive=True)]
        return found

    def is_training(self):
        with suppress(psutil.Error):
            return any("ray::_work_on" in " ".join(each.cmdline()) for each in self.processes())
        return False

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Ray:
    """Its nodes have no hub and no cache of models, so a job must bring all that it needs."""

    def __init__(self, stack, tokens):
        from ray.cluster_utils import Cluster  # Ray reads its variables as it is imported.

        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))  # A short path.
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("RAY_TMPDIR", folder)
        cluster, client_port = Cluster(enable_token_auth=tokens), free_port()
        size = {"num_cpus": 1, "object_store_memory": 400_000_000, "node_ip_address": "127.0.0.1"}
        head = {"include_dashboard": False, "ray_client_server_port": client_port}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_HUB_OFFLINE", "1")
            patch.setenv("HF_HOME", folder)
            self.head = Node(cluster.add_node(**size, **head))
            stack.callback(self.head.kill)
            self.second = Node(cluster.add_node(**size))
            stack.callback(self.second.kill)
        self.address, self.client_address = cluster.address, f"ray://127.0.0.1:{client_port}"


@contextmanager
def two_nodes(tokens=True):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in VARIABLES.items():
            patch.setenv(name, value)
        patch.setenv("RAY_AUTH_MODE", "token" if tokens else "disabled")  # Else Ray's own would outlast it.
        yield Ray(stack, tokens)


@pytest.fixture(scope="module")
def ray():
    with two_nodes() as cluster:
        yield cluster


def wait_until_training(daemon, *nodes):
    heartbeat = daemon.state / "retrain/heartbeat"

    def is_under_way():
        assert "this machine" not in daemon.log.read_text()
        return all(node.is_training() for node in nodes) and float(heartbeat.read_text() or 0) > 0

    daemon.wait_for(is_under_way)


def test_the_cluster_keeps_to_loopback(ray):
    sockets = [
        each
        for node in (ray.head, ray.second)
        for process in node.processes()
        for each in process.net_connections()
    ]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}


def test_a_sweep_through_ray_client_gives_what_it_gives_here(ray, tmp_path, monkeypatch):
    (tmp_path / "consumer.py").write_text("raise SystemExit('the wrong module was imported')")
    monkeypatch.chdir(tmp_path)
    command = "simulate", write_events(tmp_path / "events", DEMO[:700]), "--tagger", "linear", "--json"
    there, here = cli(*command, "--ray-address", ray.client_address), cli(*command)
    assert "this machine" not in there.stderr
    scores = [
        [(each["policy"], each["final_f1"]) for each in json.loads(run.stdout)["results"]]
        for run in (there, here)
    ]
    assert scores[0] == scores[1]


def test_stopping_the_daemon_frees_the_cluster(ray, state):
    with started("consume", state, "--ray-address", ray.address, "--epochs", 1000, "--folds", 2) as daemon:
        wait_until_training(daemon, ray.head, ray.second)
        daemon.process.send_signal(signal.SIGKILL)
    wait_for(lambda: not ray.head.is_training() and not ray.second.is_training(), 60)


def test_folds_train_on_both_nodes_and_a_lost_node_is_retried(state):
    with (
        two_nodes() as ray,
        started("consume", state, "--ray-address", ray.address, "--folds", 2, *LONG) as daemon,
    ):
        wait_until_training(daemon, ray.head, ray.second)
        ray.second.kill()
        daemon.wait_for(daemon.retrains_judged)
        assert daemon.metric("slotstream_cluster_fallbacks_total") == 0
    snapshot = Checkpoints(state).read_served()[1].snapshot
    assert len(ensemble.named_apart(snapshot.arrays)) == len(snapshot.config["fold_f1"]) == 2
    assert f1_on(slotstream.load(state), DEMO[800:1000]) > 95


def test_a_lost_cluster_falls_back_to_this_machine_and_says_so(state):
    with (
        two_nodes() as ray,
        started("consume", state, "--ray-address", ray.address, *LONG) as daemon,
    ):
        daemon.wait_for(lambda: ray.head.is_training() or ray.second.is_training())
        ray.head.kill()
        ray.second.kill()
        daemon.wait_for(daemon.retrains_judged)
        assert daemon.metric("slotstream_cluster_fallbacks_total") == 1
    assert f"WARNING: Training on this machine, since Ray at {ray.address} failed" in daemon.log.read_text()
    assert daemon.status()["epochs"] == LONG[1]


def test_train_falls_back_at_once_when_nothing_listens(linear, tmp_path):
    source = write_events(tmp_path / "more", DEMO[800:850])
    result = cli("train", source, "--state", linear, "--ray-address", f"127.0.0.1:{free_port()}")
    assert "Connection refused" in result.stderr
    assert cli_json("status", "--state", linear)["version"] == 2


def test_a_cluster_without_tokens_needs_no_setting(linear, tmp_path):
    with two_nodes(tokens=False) as cluster:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
        events = write_events(tmp_path / "events.jsonl", DEMO[800:810])
        command = COMMAND, "train", events, "--state", linear, "--ray-address", cluster.client_address
        result = subprocess.run(
            command, env=environment | {"HOME": str(tmp_path)}, capture_output=True, text=True
        )
    assert result.returncode == 0
    assert "this machine" not in result.stderr
