"""`slotstream evaluate`."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from policy.settings import LEAST_SPANS
from producer import options as data
from slotstream.cli import options
from slotstream.cli.output import err, good_events, out, points, print_json, printable, table
from slotstream.errors import SlotstreamError
from slotstream.scoring import Confusions, Report, is_right
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Prediction

if TYPE_CHECKING:
    from slotstream.events import Event

_POINTS = click.FloatRange(0, 100)
_AT_ONCE = 4096
_CONFUSIONS_SHOWN = 10


@click.command(epilog=data.SOURCES)
@data.dataset("test")
@options.state
@options.option(
    "--errors",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the wrong utterances here as events, each with what was predicted, for relabelling.",
)
@options.option("--version", type=click.IntRange(1), help="Score this kept version, and not the served one.")
@options.option("--min-f1", type=_POINTS, help="Exit with status 1 if slot F1 is below this.")
@options.option("--min-intent-accuracy", type=_POINTS, help="The same for intent accuracy.")
@options.option(
    "--min-label-f1", type=_POINTS, help=f"The same for each slot or intent that occurs {LEAST_SPANS} times."
)
@options.as_json
@options.config
def evaluate(
    dataset: data.Dataset,
    state: Path,
    errors: Path | None,
    version: int | None,
    as_json: bool,
    **least: float | None,
) -> None:
    """Score the served model on labelled data."""
    from consumer.store.database import FILE, open_for_reading
    from consumer.store.examples import Examples
    from slotstream.model import Model

    if errors and dataset.includes(errors):
        raise click.UsageError("--errors names a SOURCE, which it would overwrite")
    events = (event for event in good_events(dataset.rows()) if not event.deleted)
    model = Model.kept_by(state, version) if version else Model.served_by(state)
    use_threads(usable_cores())
    report, confusions, learned, written = Report(), Confusions(), 0, 0
    with ExitStack() as stack:
        # An exported model has no store.
        stored = Examples(stack.enter_context(open_for_reading(state))) if (state / FILE).exists() else None
        file = stack.enter_context(errors.open("wb")) if errors else None
        while batch := list(islice(events, _AT_ONCE)):
            truths = [event.utterance for event in batch]
            report.add(truths, predictions := model.tag(each.query for each in truths))
            wrong = [
                pair
                for pair in zip(batch, predictions, strict=True)
                if not is_right(pair[0].utterance, pair[1])
            ]
            for event, prediction in wrong:
                confusions.add(event.utterance, prediction)
            learned += stored.count_learned(each.text for each in truths) if stored else 0
            written += _write(wrong, file) if file else 0
    result = {"version": model.version, "already_learned": learned if stored else None, **report.to_dict()}
    result["confusions"] = confusions.most_common(_CONFUSIONS_SHOWN)
    if errors:
        err.print(f"Wrote {written} wrong utterances to {errors}.")
    if as_json:
        print_json(result)
    else:
        _print(report, result)
    if shortfalls := _shortfalls(report, **least):
        raise SlotstreamError(printable("; ".join(shortfalls)))


def _shortfalls(
    report: Report, min_f1: float | None, min_intent_accuracy: float | None, min_label_f1: float | None
) -> list[str]:
    """A score that the data cannot give meets no threshold."""
    labels = [*report.slots.items(), *report.intents.items()]
    scores = [
        ("slot F1", report.overall.f1, min_f1),
        ("intent accuracy", report.intent_accuracy, min_intent_accuracy),
    ]
    scores += [(f"F1 of {name}", each.f1, min_label_f1) for name, each in labels if each.gold >= LEAST_SPANS]
    return [
        f"{name} is {'unknown' if score is None else round(score, 2)}, and must be at least {least:g}"
        for name, score, least in scores
        if least is not None and (score is None or score < least)
    ]


def _write(wrong: "Sequence[tuple[Event, Prediction]]", file: BinaryIO) -> int:
    from slotstream.events import encode

    for event, prediction in wrong:
        fields = json.loads(encode(event)) | {
            "predicted": {key: prediction.to_dict()[key] for key in ("spans", "intent")}
        }
        file.write(json.dumps(fields, ensure_ascii=False).encode() + b"\n")
    return len(wrong)


def _print(report: Report, result: dict[str, Any]) -> None:
    slots = {**report.slots, "all slots": report.overall} if report.slots else {}
    for kind, unit, labels in ("slot", "spans", slots), ("intent", "texts", report.intents):
        rows = [
            (name, *map(points, (each.precision, each.recall, each.f1)), each.gold)
            for name, each in labels.items()
        ]
        if rows:
            out.print(table((kind, "precision", "recall", "F1", unit), rows), "")
    if result["confusions"]:
        mistakes = [
            ["-" if cell is None else cell for cell in each.values()] for each in result["confusions"]
        ]
        out.print(table(("mistake", "truth", "predicted", "times"), mistakes, text_columns=(0, 1, 2)))
    intents = f", intent accuracy {points(result['intent_accuracy'])}" if report.intents else ""
    count = report.utterances
    out.print(f"\nVersion {result['version']} on {count} utterances: F1 {points(result['f1'])}{intents}.")
    if learned := result["already_learned"]:
        out.print(f"{learned} of these texts are in the training data, which flatters the score.")
