"""Query latency while the daemon learns, and HTTP's batch rate: `python -m benchmarks.serving`."""

import atexit
import gc
import json
import tempfile
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median

import click
import numpy as np

import slotstream
from benchmarks import datasets, processes, streams
from benchmarks.report import print_machine, print_table
from consumer.status import read_status
from producer.replay import append_to_file, paced

QUERY_RATE, EVENT_RATE, QUIET_SECONDS, MOST_SECONDS = 50, 100, 20, 300


def post(connection, texts):
    connection.request("POST", "/v1/tag", json.dumps({"texts": texts}).encode())
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def load(port, texts, done):
    """One text a request at a steady rate. A stall also counts against the requests queued behind it."""
    milliseconds, errors, versions = [], 0, set()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        started = time.monotonic()
        for number, text in enumerate(paced(cycle(texts), QUERY_RATE)):
            status, answer = post(connection, [text])
            milliseconds.append(1000 * (time.monotonic() - started - number / QUERY_RATE))
            errors += status != 200
            versions |= {result["version"] for result in answer.get("results", [])}
            if number % QUERY_RATE == 0 and (done(number / QUERY_RATE) or number > MOST_SECONDS * QUERY_RATE):
                break
    return len(milliseconds), errors, len(versions), *map(float, np.percentile(milliseconds, [50, 99]))


def rate(tag, texts, size):
    batches = [texts[start : start + size] for start in range(0, min(len(texts), 500 * size), size)]
    times = []
    for _ in range(4):
        started = time.perf_counter()
        for batch in batches:
            tag(batch)
        times.append(time.perf_counter() - started)
    return round(sum(map(len, batches)) / median(times[1:]))


@click.command()
def main():
    print_machine()
    events, test = streams.events_and_test("atis", "test", seed=0)
    gc.freeze()  # A pause in this process would be counted against the daemon.
    atexit.register(gc.unfreeze)
    queries = [each.text for each in test]
    with tempfile.TemporaryDirectory() as name:
        state = Path(name, "state")
        processes.run(
            "train", processes.write_events(Path(name, "first.jsonl"), events[:800]), "--state", state
        )

        def has_finished(_):
            status = read_status(state)
            return status["examples"] == len(events) and status["decisions"]["swap"] > 1

        with processes.daemon(state) as daemon:
            port = daemon.port
            load(port, queries, lambda seconds: seconds >= 3)
            quiet = load(port, queries, lambda seconds: seconds >= QUIET_SECONDS)
            feed = paced(events[800:], EVENT_RATE), state / "inbox.jsonl", lambda: None
            threading.Thread(target=append_to_file, args=feed, daemon=True).start()
            busy = load(port, queries, has_finished)
            print_table(
                ("The daemon is", "Requests", "Errors", "Versions", "p50 ms", "p99 ms", "p99 over quiet"),
                [
                    (how, *row, f"{row[-1] / quiet[-1]:.1f}×")
                    for how, row in (("quiet", quiet), ("learning", busy))
                ],
            )
            print(f"Decisions meanwhile: {read_status(state)['decisions']}\n")
            texts, model, rows = (
                [each.text for each in datasets.load("snips").learn[:5000]],
                slotstream.load(state),
                [],
            )
            for size in (1, 100, 1000):
                direct = rate(model.tag, texts, size)
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    over_http = rate(
                        lambda batch, connection=connection: post(connection, batch), texts, size
                    )
                rows.append((size, direct, over_http, f"{over_http / direct:.0%}"))
            print_table(("Texts a call", "Python, texts a second", "HTTP", "Share"), rows)


if __name__ == "__main__":
    main()
