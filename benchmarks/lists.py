"""What lists gain and cost: `python -m benchmarks.lists accuracy`, or `scale`."""

import itertools
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import click
import httpx

from benchmarks import datasets
from benchmarks.accuracy import sample
from benchmarks.processes import daemon, run, write_events
from benchmarks.report import print_table
from benchmarks.typing_habits import mistyped, retyped
from slotstream import taggers
from slotstream.entries import Entry
from slotstream.events import Event
from slotstream.lists.catalogue import Catalogue, Part
from slotstream.lists.segment import Item, Kind, Segment
from slotstream.model import Model
from slotstream.scoring import Report
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import Utterance

LEAST_VALUES, COMMON_WORDS = 50, 500


def values_in(examples):
    return [(label, text[start:end]) for text, spans, *_ in examples for start, end, label in spans]


def catalogue_of(values):
    items = [Item(group, slot, Kind.VALUE, value) for group, (slot, value) in enumerate(values, 1)]
    return Catalogue([Part(Segment.of([each.group for each in items], items), 1)], 1)


def lists_for(name, score_on):
    """Every value of each open slot, the scored split's among them. Then what is added or left out."""
    learn, scored = datasets.load(name, score_on)
    by_slot = defaultdict(set)
    for slot, value in values_in(learn + scored):
        by_slot[slot].add(value)
    slots = sorted(slot for slot, values in by_slot.items() if len(values) >= LEAST_VALUES)
    full = [(slot, value) for slot in slots for value in sorted(by_slot[slot])]
    counts = Counter(word for each in learn for word in each.text.lower().split() if word.isalpha())
    common = list(zip(itertools.cycle(slots), (word for word, _ in counts.most_common(COMMON_WORDS))))
    tested = sorted(set(values_in(scored)).intersection(full))
    left_out = set(random.Random(0).sample(tested, len(tested) // 2))
    return full, common, left_out


def f1_of(tagger, scored):
    return Report().add(scored, tagger.tag(scored, cache=True)).overall.f1


def recall_of(tagger, scored, values):
    return 100 * statistics.fmean(
        span in [(each.start, each.end, each.label) for each in answer.spans]
        for truth, answer in zip(scored, tagger.tag(scored, cache=True), strict=True)
        for span in truth.spans
        if (span.label, truth.text[span.start : span.end]) in values
    )


def invented(count, words):
    """Names of one to three words. Half of the words are real, so that searches get somewhere."""
    chance, names = random.Random(0), set()
    syllables = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
    words = words + ["".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in words * 20]
    rare, real = words[len(words) // 21 :], words[: len(words) // 21]
    while len(names) < count:
        names.add(" ".join(chance.choice(chance.choice([rare, real])) for _ in range(chance.randint(1, 3))))
    return sorted(names)


def rate(model, texts):
    """Texts in a second of CPU time, at the best of three tries."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        model.tag(texts)
        seconds.append(time.process_time() - started)
    return len(texts) / min(seconds)


def sizes(state):
    files = [*state.glob("lists/*"), *state.glob("checkpoints/*.safetensors")]
    return {(path.parent.name, path.name, path.stat().st_mtime_ns): path.stat().st_size for path in files}


def until_served(state, inbox, values):
    """For each value: the seconds from its event to its answer, and the bytes of new lists and checkpoint."""
    with daemon(state, "--from", inbox) as running, httpx.Client(timeout=60) as client:
        for value in values:
            time.sleep(2)
            before, started = sizes(state), time.perf_counter()
            write_events(inbox, [Event(Utterance(""), entry=Entry("artist", value))])
            asked = {"texts": [f"play something by {value.lower()}"]}
            while value not in client.post(f"http://127.0.0.1:{running.port}/v1/tag", json=asked).text:
                time.sleep(0.05)
            seconds, written = time.perf_counter() - started, Counter()
            for key, size in sizes(state).items():
                written[key[0]] += size * (key not in before)
            yield seconds, written["lists"], written["checkpoints"]


@click.group()
def main():
    pass


_taggers = click.option(
    "--tagger", "names", type=click.Choice(list(DEFAULTS)), multiple=True, default=["rnn", "linear"]
)


@main.command()
@_taggers
@click.option("--data", metavar="NAME", default="snips")
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--state", type=click.Path(path_type=Path), help="A folder that keeps the encoders.")
def accuracy(names, data, score_on, state):
    """Slot F1 after training on 1,000 examples."""
    (learn, scored), (full, common, left_out) = sample(f"{data}:1000", score_on, 0), lists_for(data, score_on)
    typos, rows = retyped(scored, mistyped), []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            plain = taggers.create(DEFAULTS[name], state or Path(folder))
            plain.train(learn)
            lists = full, full + common, [each for each in full if each not in left_out]
            listed, noisy, half = (plain.with_lists(catalogue_of(each)) for each in lists)
            scores = (
                *(f1_of(each, scored) for each in (plain, listed, noisy)),
                *(f1_of(each, typos) for each in (plain, listed)),
                *(recall_of(each, scored, left_out) for each in (plain, half)),
            )
            rows.append((f"`{name}`", *(f"{each:.1f}" for each in scores)))
    columns = "No list", f"{len(full):,} values", "With common words", "A typo, no list", "A typo, the list"
    print_table(("Tagger", *columns, "Recall, no list", "Recall, the other half listed"), rows)


@main.command()
@_taggers
@click.option("--values", default=1_000_000)
def scale(names, values):
    """A large list in a real state folder, and a real daemon."""
    (learn, scored), rows = sample("snips:1000", "test", 0), []
    words = sorted(
        {word for each in datasets.load("snips").learn for word in each.text.split() if word.isalpha()}
    )
    texts = [each.text for each in scored] * 3
    with tempfile.TemporaryDirectory() as folder:
        examples, file = write_events(Path(folder, "examples"), map(Event, learn)), Path(folder, "list.txt")
        file.write_text("\n".join(invented(values, words)))
        for name in names:
            state, inbox = Path(folder, name), write_events(Path(folder, f"{name}.jsonl"), [])
            run("train", examples, "--tagger", name, "--state", state)
            plain = Model.served_by(state).warmed()
            run("train", "--list", f"artist={file}", "--state", state)
            run("lists", "--accept", "--yes", "--state", state)
            started = time.process_time()
            listed = Model.served_by(state, plain.tagger)
            opening, rates = time.process_time() - started, [rate(each, texts) for each in (plain, listed)]
            size = sum(size for key, size in sizes(state).items() if key[0] == "lists")
            seconds, *written = zip(
                *until_served(state, inbox, [f"Xq{x}jor Wyck" for x in "aeiou"]), strict=True
            )
            rows.append(
                (
                    f"`{name}`",
                    *(f"{each:,.0f}" for each in rates),
                    f"{opening:.2f}",
                    f"{statistics.median(seconds):.1f}, {max(seconds):.1f}",
                    *(f"{each:,}" for each in (size, *map(max, written))),
                )
            )
    speeds = "Texts a second", "With the list", "Seconds to open", "Seconds to serve: median, most"
    print_table(("Tagger", *speeds, "Bytes of lists", "An update's lists", "Its checkpoint"), rows)


if __name__ == "__main__":
    main()
