"""Run the product as its users do."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from slotstream.events import encode

COMMAND = Path(sys.executable).with_name("slotstream")


def write_events(path, events):
    path.write_bytes(b"".join(encode(event) + b"\n" for event in events))
    return path


def run(*arguments):
    command = [COMMAND, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@contextmanager
def daemon(state, *arguments):
    """Yields the port, once the daemon is learning."""
    log = state.with_suffix(".log")
    command = [COMMAND, "consume", "--state", state, "--port", "0", *arguments]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            while not (found := re.search(r"Listening on .*:(\d+)\n", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.1)
            yield int(found[1])
        finally:
            process.terminate()
