"""Run the product as its users do."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from slotstream.events import encode

COMMAND = Path(sys.executable).with_name("slotstream")


def write_events(path, events):
    with path.open("ab") as file:
        file.writelines(encode(event) + b"\n" for event in events)
    return path


def run(*arguments):
    command = [COMMAND, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


class Daemon:
    def __init__(self, process, log):
        self.process, self._log, self._lines = process, log, []
        self.began = self.wait_for(lambda line: "Listening on" in line["message"])
        self.port = int(self.began["message"].rpartition(":")[2])

    def lines(self):
        """Its log so far, with times in seconds."""
        while line := self._log.readline():
            if not line.startswith("{"):
                raise RuntimeError(line + self._log.read())
            fields = json.loads(line)
            self._lines.append(fields | {"time": datetime.fromisoformat(fields["time"]).timestamp()})
        return self._lines

    def batches(self):
        return [line for line in self.lines() if line.get("offsets")]

    def wait_for(self, wanted, after=0):
        """The first such line after a time."""
        while True:
            ended = self.process.poll() is not None
            if found := next((line for line in self.lines() if line["time"] > after and wanted(line)), None):
                return found
            if ended:
                raise RuntimeError(f"the daemon ended: {self._lines[-3:]}")
            time.sleep(0.1)

    def wait_until_quiet(self, seconds=2.5):
        while time.time() - self.lines()[-1]["time"] < seconds:
            time.sleep(0.1)

    def rate(self, events):
        """Events a second, from when it was ready until it had published the last of a backlog."""
        if self.process.wait():
            raise RuntimeError(self.lines()[-3:])
        return events / (self.batches()[-1]["time"] - self.began["time"])


@contextmanager
def daemon(state, *arguments):
    """Yields once the daemon is learning."""
    log = state.with_suffix(".log")
    command = [COMMAND, "consume", "--state", state, "--port", "0", "--log-json", *map(str, arguments)]
    with log.open("w") as file, log.open() as reader, subprocess.Popen(command, stderr=file) as process:
        try:
            yield Daemon(process, reader)
        finally:
            process.terminate()


def peaks_of_children(pid):
    with suppress(OSError, KeyError):  # It has just ended.
        return [
            facts(child)["peak"] for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]
    return []


def facts(pid):
    """CPU seconds, megabytes now and at most, and threads."""
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return {
        "cpu": sum(map(int, ticks)) / 100,
        "megabytes": int(status["VmRSS"]) / 1000,
        "peak": int(status["VmHWM"]) / 1000,
        "threads": int(status["Threads"]),
    }
