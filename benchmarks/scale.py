"""The daemon and a retrain as the store grows, with ever new words: `python -m benchmarks.scale`."""

import shutil
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import click

from benchmarks import processes
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import ever_new
from consumer.store.database import open_for_writing
from consumer.store.editor import Editor
from consumer.store.examples import Examples
from consumer.store.reservoir import StoredReservoir
from policy.settings import Settings
from slotstream.checkpoints import Checkpoints
from slotstream.events import Row

SIZES = (10_000, 100_000, 1_000_000)
BATCHES = 60
RETRAIN_SECONDS = 40


def grow_by_learning(state, events, size, *options):
    """Returns the daemon's memory once it has learned them all."""
    processes.write_events(state / "inbox.jsonl", events)
    with processes.daemon(state, *options) as daemon:
        daemon.wait_for(lambda line: line.get("examples") == size)
        return processes.facts(daemon.process.pid)["peak"]


def grow_by_storing(state, events):
    """Store them and mark them as learned, which spares `rnn` a quarter of an hour."""
    with open_for_writing(state) as store:
        Editor(store, StoredReservoir(store, Settings())).accept(
            Row("bulk", n, e) for n, e in enumerate(events)
        )
        checkpoints = Checkpoints(state)
        version, checkpoint = checkpoints.read_served()
        checkpoints.save(version, checkpoint._replace(position=Examples(store).position))


def batches(state, events, size, *options):
    """Seconds to restart, then milliseconds for a batch of 100 once the caches have filled, and memory."""
    processes.write_events(state / "inbox.jsonl", events)
    started = time.time()
    with processes.daemon(state, *options, "--max-batch", 100) as daemon:
        daemon.wait_for(lambda line: line.get("examples") == size)
        first, *_, last = daemon.batches()[-BATCHES // 2 - 1 :]
        peak = processes.facts(daemon.process.pid)["peak"]
    return daemon.began["time"] - started, 1000 * (last["time"] - first["time"]) / (BATCHES // 2), peak


def retrain(state, tagger):
    """Seconds and memory of the daemon's subprocess. A long one is stopped, and its time extrapolated."""
    copy = state.with_name(f"{tagger}-copy")
    subprocess.run([processes.COMMAND, "backup", copy, "--state", state], check=True, capture_output=True)
    with processes.daemon(copy, "--policy", "never") as daemon:
        processes.run("retrain", "--state", copy)
        began, peak = daemon.wait_for(lambda line: line.get("kind") == "retrain")["time"], 0
        while not (ended := [line for line in daemon.lines() if line.get("kind") in ("swap", "discard")]):
            peak = max([peak, *processes.peaks_of_children(daemon.process.pid)])
            if time.time() - began > RETRAIN_SECONDS:
                seconds = (
                    f"about {(time.time() - began) / float((copy / 'retrain/heartbeat').read_text()):,.0f}"
                )
                break
            time.sleep(0.2)
    shutil.rmtree(copy)
    return ended[0]["seconds"] if ended else seconds, peak


def measure(tagger, state, learn_up_to):
    stream, stored, options = ever_new(SIZES[-1]), 0, ("--tagger", tagger, "--policy", "never")
    state.mkdir()
    for size in SIZES:
        before, peak = size - 100 * BATCHES, 0
        if size <= learn_up_to:
            peak = grow_by_learning(state, islice(stream, before - stored), before, *options)
        else:
            grow_by_storing(state, islice(stream, before - stored))
        restart, batch, later_peak = batches(state, islice(stream, 100 * BATCHES), size, *options)
        stored = size
        row = f"`{tagger}`", f"{size:,}", batch, max(peak, later_peak), restart, *retrain(state, tagger)
        note(*row)
        yield row


@click.command()
@click.option("--learn-all", is_flag=True, help="Have `rnn` learn the last 900,000 too, not only store them.")
def main(learn_all):
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        rows = [*measure("linear", Path(folder, "linear"), SIZES[-1])]
        rows += measure("rnn", Path(folder, "rnn"), SIZES[-1] if learn_all else SIZES[1])
    headers = (
        "ms a batch",
        "Daemon's peak MB",
        "Seconds to restart",
        "Seconds to retrain",
        "Retrain's peak MB",
    )
    print_table(("Tagger", "Examples", *headers), rows, write_as="scale")


if __name__ == "__main__":
    main()
