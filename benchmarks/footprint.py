"""What each tagger's daemon needs: `python -m benchmarks.footprint`."""

import tempfile
from pathlib import Path
from statistics import median

import slotstream
from benchmarks import processes
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import events_and_test
from benchmarks.training import timed
from slotstream.checkpoints import Checkpoints

MODELS = {f"`{name}`": ("--tagger", name) for name in ("linear", "rnn", "transformer")}
MODELS["`--preset best`"] = "--preset", "best"
EVENTS, TEXTS, SINGLES = 400, 300, 30


def measure(options, state, events, texts):
    source = processes.write_events(state.with_suffix(".jsonl"), events)
    with processes.daemon(
        state, "--from", source, "--policy", "never", "--max-batch", 100, *options
    ) as daemon:
        daemon.wait_for(lambda line: line.get("examples") == len(events))
        peak = processes.facts(daemon.process.pid)["peak"]
        batch = daemon.batches()[-1]["seconds"]
    model = slotstream.load(state).warmed()
    size = Checkpoints(state).path(model.version).stat().st_size / 1e6
    one = median(timed(model.tag, [text])[1] for text in texts[:SINGLES])
    return batch, peak, size, len(texts) / timed(model.tag, texts)[1], 1000 * one


def main():
    print_machine()
    events, test = events_and_test("atis", "test", seed=0)
    rows = []
    for name, options in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            texts = [each.text for each in test[:TEXTS]]
            rows.append((name, *measure(options, Path(folder, "state"), events[:EVENTS], texts)))
        note(*rows[-1])
    headers = "Seconds a batch", "Daemon's peak MB", "Checkpoint's MB", "Tagged a second", "ms for one"
    print_table(("Tagger", *headers), rows, write_as="footprint")


if __name__ == "__main__":
    main()
