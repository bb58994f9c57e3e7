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


SINGLE_NODE = {
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}


def required_settings(folder, port, controller, node=1, more_listeners=""):
    """All else is Kafka's default. Node 1 is also the controller."""
    listeners = f"PLAINTEXT://127.0.0.1:{port}{more_listeners}"
    listeners += f",CONTROLLER://127.0.0.1:{controller}" * (node == 1)
    return {
        "process.roles": "broker,controller" if node == 1 else "broker",
        "node.id": node,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": listeners,
        "advertised.listeners": listeners,
        "log.dirs": folder / "data",
    }


class Broker:
    def __init__(
        self, folder, port=None, settings=None, more_listeners="", more_settings=(), formatting_options=()
    ):
        self._log, self._properties = folder / "broker.log", folder / "server.properties"
        port = port or free_port()
        usual = required_settings(folder, port, free_port(), 1, more_listeners) | SINGLE_NODE
        self.configure(port, settings or usual | dict(more_settings))
        self._java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars()}/*"]
        formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, *formatting_options]
        subprocess.run([*self._java, *formatting, "-c", self._properties], check=True, capture_output=True)

    def configure(self, port, settings):
        """For its next start."""
        self.port, self.servers, self.settings = port, f"127.0.0.1:{port}", settings
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def start(self):
        self.launch()
        self.wait_until_listening()

    def launch(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=log, stderr=log
            )

    def wait_until_listening(self):
        deadline = time.monotonic() + 120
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
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()  # Its data is thrown away.
