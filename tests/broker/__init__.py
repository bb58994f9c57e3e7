"""A real one-node Apache Kafka in KRaft mode, on loopback. `python -m tests.broker` starts one."""

import hashlib
import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
_PORTS = random.SystemRandom().sample(range(20_000, 32_000), 12_000)
CLUSTER_ID = "c2xvdHN0cmVhbS10ZXN0cw"


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def free_port():
    """Never the same twice, and below the range from which the kernel gives ports to other tests."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := _PORTS.pop())):
            return port


def jars():
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = cache / "slotstream" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}.partial")  # Another test process may be fetching too.
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
        with suppress(OSError):
            partial.rename(folder)
        shutil.rmtree(partial, ignore_errors=True)
    return folder


class Broker:
    def __init__(
        self, folder, port=None, settings=None, more_listeners="", more_settings=(), formatting_options=()
    ):
        self.port, controller = port or free_port(), free_port()
        self.servers = f"127.0.0.1:{self.port}"
        self._log, self._properties = folder / "broker.log", folder / "server.properties"
        listeners = f"PLAINTEXT://{self.servers},CONTROLLER://127.0.0.1:{controller}{more_listeners}"
        settings = settings or {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            **dict(more_settings),
        }
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self._java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
        formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, *formatting_options]
        subprocess.run([*self._java, *formatting, "-c", self._properties], check=True, capture_output=True)

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=log, stderr=log
            )
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
