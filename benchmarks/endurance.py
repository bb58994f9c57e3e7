"""Memory and threads through 50 swaps and an idle spell: `python -m benchmarks.endurance`."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import processes
from benchmarks.report import note, print_table
from producer.demo_data import demo_events

SWAPS, SHOWN = 50, (5, 25, 50)


@click.command()
@click.option("--tagger", default="rnn")
@click.option("--idle", default=600, help="Seconds.")
def main(tagger, idle):
    events, rows = list(demo_events()), []
    options = "--tagger", tagger, "--policy", "always", "--batch", 10  # Part batches would be held back.
    with (
        tempfile.TemporaryDirectory() as name,
        processes.daemon(state := Path(name, "state"), *options) as daemon,
    ):

        def look(when):
            facts = processes.facts(daemon.process.pid)
            files = len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))
            rows.append((when, facts["megabytes"], facts["threads"], files))
            note(rows[-1])

        for swap in range(1, SWAPS + 1):
            sent = time.time()
            processes.write_events(state / "inbox.jsonl", events[10 * swap : 10 * swap + 10])
            daemon.wait_for(lambda line: line.get("kind") == "swap", after=sent)
            if swap in SHOWN:
                look(f"{swap} swaps")
        time.sleep(idle)
        look(f"{idle} more seconds, idle")
    print_table(("After", "MB", "Threads", "Open files"), rows, write_as="endurance")


if __name__ == "__main__":
    main()
