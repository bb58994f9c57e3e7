"""How many labels `suggest` saves, and what it costs: `python -m benchmarks.suggest curves` or `cost`."""

import json
import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
from matplotlib.figure import Figure

from benchmarks import datasets, processes
from benchmarks.report import IMAGES, note, print_table
from benchmarks.training import report_on
from consumer.choosing.known import Known, query_key
from consumer.choosing.suggesting import suggest
from slotstream import taggers
from slotstream.events import Event
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import text_key

NAMES = ("massive", "snips", "mit-restaurant")
START, ROUNDS, AT_RANDOM = 250, (750, 1500, 2000), (2000, 4000)
RANDOM_SHARE = 0.1
TAG = """
import sys, itertools, slotstream
model, lines = slotstream.load(sys.argv[1]), open(sys.argv[2])
while texts := [line.rstrip() for line in itertools.islice(lines, 2048)]:
    model.tag(texts)
"""

main = click.Group()
tagger_option = partial(click.option, "--tagger", "kind", type=click.Choice(list(DEFAULTS)))


@main.command()
@click.option("--data", "names", multiple=True, default=NAMES)
@tagger_option(default="rnn")
@click.option("--score-on", type=click.Choice(["dev", "test"]), default="test")
@click.option("--seed", default=0)
@click.option("--keep", type=Path, help="A file of finished curves. These join them, and all are shown.")
def curves(names, kind, score_on, seed, keep):
    """Label in rounds from the dataset's own labels, with a training from scratch after each."""
    found = json.loads(keep.read_text()) if keep and keep.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        tagger = taggers.create(DEFAULTS[kind], Path(folder), seed)
        for name in (each for each in names if f"{each}, {kind}" not in found):
            found[f"{name}, {kind}"] = list(_curves(tagger, *datasets.load(name, score_on), seed))
            if keep:
                keep.write_text(json.dumps(found))
    rows = [(name, *point) for name, points in found.items() for point in points]
    print_table(("Data", "Texts", "Examples", "Words", "Slot F1", "Intent accuracy"), rows)
    if score_on == "test":
        _plot(found)


def _curves(tagger, examples, test, seed):
    def point(way, labelled):
        tagger.train(labelled)
        report, words = report_on(tagger, test), sum(len(each.text.split()) for each in labelled)
        note(found := (way, len(labelled), words, report.overall.f1, report.intent_accuracy))
        return found

    random.Random(seed).shuffle(examples)
    yield from (point("random", examples[:size]) for size in AT_RANDOM)
    yield point("suggested", labelled := examples[:START])
    truth, tag = {each.query: each for each in examples}, partial(tagger.tag, cache=True, top=2)
    for size in ROUNDS:
        known = Known((query_key(text_key(each.text), each.expects) for each in labelled), labelled)
        texts = suggest(truth, tag, known, size - len(labelled), RANDOM_SHARE, seed).texts
        labelled += [truth[each.guess.text, each.guess.expects] for each in texts]
        yield point("suggested", labelled)


def _plot(found):
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for (name, points), panels in zip(
        found.items(), figure.subplots(2, len(found), squeeze=False).T, strict=True
    ):
        points = sorted(points, key=lambda point: point[1])
        for axes, column, unit in zip(panels, (1, 2), ("Examples", "Words"), strict=True):
            for way, colour in ("suggested", "C1"), ("random", "0.45"):
                own = list(zip(*(each for each in points if each[0] == way), strict=True))
                axes.plot(own[column], own[3], "o-", color=colour, label=f"Slot F1, {way}")
                if own[4][0] is not None:
                    axes.plot(own[column], own[4], "s--", color=colour, label=f"Intent accuracy, {way}")
            axes.set(xlabel=f"{unit} labelled", title=name if column == 1 else None)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(IMAGES / "suggest.png", dpi=90)


@main.command()
@tagger_option(default="linear")
@click.option("--texts", "sizes", type=int, multiple=True, default=(100_000, 1_000_000))
def cost(kind, sizes):
    """Against a program that only tags the same file. Each text joins halves of two from MASSIVE."""
    examples, rows, draw = datasets.load("massive").learn, [], random.Random(0)
    halves = [
        (words[: len(words) // 2], words[len(words) // 2 :])
        for words in (each.text.split() for each in examples)
    ]
    with tempfile.TemporaryDirectory() as folder:
        state, texts = Path(folder, "state"), Path(folder, "texts.txt")
        source = processes.write_events(Path(folder, "events.jsonl"), map(Event, draw.sample(examples, 2000)))
        processes.run("train", source, "--state", state, "--tagger", kind)
        for size in sizes:
            with texts.open("w") as file:
                file.writelines(
                    " ".join(draw.choice(halves)[0] + draw.choice(halves)[1]) + "\n" for _ in range(size)
                )
            tagging = used_by(sys.executable, "-c", TAG, state, texts)
            choosing = used_by(processes.COMMAND, "suggest", texts, "--count", "500", "--state", state)
            rows.append((size, tagging[0], choosing[0], choosing[0] / tagging[0], tagging[1], choosing[1]))
    print_table(
        ("Texts", "Tagging, CPU s", "`suggest`, CPU s", "Ratio", "Tagging, MB", "`suggest`, MB"), rows
    )


def used_by(*command):
    """CPU seconds, and megabytes at most. A child's peak counts its parent's, so a small one starts it."""
    measure = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    )
    user, system, kilobytes = map(
        float, subprocess.check_output([sys.executable, "-c", measure, *command]).split()
    )
    return user + system, kilobytes / 1000


if __name__ == "__main__":
    main()
