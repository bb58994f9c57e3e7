"""Whole commands, from starting Python, on ten lines and on a million: `python -m benchmarks.commands`."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import processes
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import ever_new
from tests.broker import Broker

SMALL, LARGE, LARGE_FOR_RNN = 10, 1_000_000, 100_000


def seconds(*arguments, lines=None, runs=3):
    times = []
    for _ in range(runs):
        with Path(lines or "/dev/null").open("rb") as given:
            started = time.perf_counter()
            command = [processes.COMMAND, *map(str, arguments)]
            subprocess.run(
                command, stdin=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
            )
            times.append(time.perf_counter() - started)
    return median(times)


def rows(folder, broker):
    everything = list(ever_new(LARGE))
    sizes = SMALL, 2000, LARGE_FOR_RNN, LARGE
    events = {size: processes.write_events(folder / f"{size}.jsonl", everything[:size]) for size in sizes}
    for size in sizes:
        (folder / f"{size}.txt").write_text("".join(each.utterance.text + "\n" for each in everything[:size]))
    del everything

    def both(name, command, large=LARGE):
        small, big = (
            seconds(*command(size), lines=folder / f"{size}.txt", runs=runs)
            for size, runs in ((SMALL, 3), (large, 1))
        )
        note(name, small, big)
        return name, small, f"{large:,}", big

    yield "`--help`", seconds("--help"), None, None
    for tagger, large in ("linear", LARGE), ("rnn", LARGE_FOR_RNN):
        processes.run("train", events[2000], "--state", state := folder / tagger, "--tagger", tagger)
        yield both(
            f"`query --json`, `{tagger}`", lambda _, at=state: ("query", "--json", "--state", at), large
        )
        yield both(
            f"`evaluate`, `{tagger}`", lambda size, at=state: ("evaluate", events[size], "--state", at), large
        )
    yield "`status`", seconds("status", "--state", folder / "rnn"), None, None
    yield both("`convert`", lambda size: ("convert", events[size]))
    with broker:
        kafka = "--bootstrap-servers", broker.servers, "--topic", "commands"
        yield both("`produce` to Kafka", lambda size: ("produce", events[size], *kafka))


def main():
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        found = list(rows(Path(name), Broker(Path(name))))
    print_table(
        ("Command", "Seconds on ten lines", "Many lines", "Seconds on those"), found, write_as="commands"
    )


if __name__ == "__main__":
    main()
