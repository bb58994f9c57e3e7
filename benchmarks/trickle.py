"""What one event a second writes to the disk, and how long events wait: `python -m benchmarks.trickle`."""

import argparse
import re
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks import processes
from benchmarks.report import print_machine, print_table
from benchmarks.streams import ever_new
from slotstream.checkpoints import Checkpoints

STORED, LONE_EVENTS, DAY_SECONDS = 1000, 5, 86_400


def written(pid):
    """Bytes sent to storage, in whole pages, as the kernel counts them."""
    return int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.MULTILINE)[1])


def measure(tagger, folder, batches):
    events, state, sent = iter(ever_new(STORED + 60 * (batches + 3))), folder / tagger, []
    first = processes.write_events(folder / f"{tagger}.jsonl", islice(events, STORED))
    processes.run("train", first, "--state", state, "--tagger", tagger)

    def send(then_wait):
        processes.write_events(state / "inbox.jsonl", [next(events)._replace(holdout=False)])
        sent.append(time.time())
        time.sleep(then_wait)

    # An update that is refused writes no checkpoint, and would flatter the figure.
    with processes.daemon(state, "--policy", "never", "--epsilon", 100) as daemon:
        for _ in range(LONE_EVENTS):
            send(then_wait=4)
        marks = {}  # From the end of one batch of the trickle to the end of another.
        while max(marks, default=0) < LONE_EVENTS + 2 + batches:
            send(then_wait=1)
            marks.setdefault(len(daemon.batches()), (time.time(), written(daemon.process.pid)))
        waits = [line["time"] - sent[line["offsets"][0]["first"] - 1] for line in daemon.batches()]
    (began, before), (ended, after) = marks[LONE_EVENTS + 2], marks[max(marks)]
    checkpoints = Checkpoints(state)
    return (
        f"`{tagger}`",
        checkpoints.path(checkpoints.pointer().version).stat().st_size / 1e6,
        (after - before) / (ended - began) * DAY_SECONDS / 1e9,
        max(waits[:LONE_EVENTS]),
        max(waits[LONE_EVENTS:]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=4, help="Of the trickle, to measure over.")
    parser.add_argument("--folder", help="On a real disk: a folder in memory counts no writes.")
    parser.add_argument("--taggers", nargs="+", default=["linear", "rnn"])
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        rows = [measure(tagger, Path(name), options.batches) for tagger in options.taggers]
    waits = "Most seconds for a lone event", "In the trickle"
    print_table(("Tagger", "Checkpoint's MB", "GB written a day", *waits), rows, write_as="trickle")


if __name__ == "__main__":
    main()
