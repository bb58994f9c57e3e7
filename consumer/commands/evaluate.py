"""`slotstream evaluate`."""

from itertools import islice
from pathlib import Path

import click

import slotstream
from slotstream.cli import options
from slotstream.cli.output import good_events, out, points, print_json, table
from slotstream.scoring import Report
from slotstream.threads import usable_cores, use_threads

_AT_ONCE = 4096


@click.command()
@options.dataset("test")
@options.state
@options.as_json
@options.config
def evaluate(sources: tuple[str, ...], splits: list[str], state: Path, as_json: bool) -> None:
    """Score the served model on labelled data.

    SOURCE is a JSON Lines file of events, a seq.in folder, or a folder of such splits.
    """
    from consumer.examples import Examples
    from consumer.store import open_for_reading

    events = good_events(options.read_dataset(sources, splits))
    utterances = (event.utterance for event in events if not event.deleted)
    model = slotstream.load(state)
    use_threads(usable_cores())
    report, learned = Report(), 0
    with open_for_reading(state) as store:
        while batch := list(islice(utterances, _AT_ONCE)):
            texts = [utterance.text for utterance in batch]
            report.add(batch, model.tag(texts))
            learned += Examples(store).count_learned(texts)
    result = {"version": model.version, "already_learned": learned, **report.to_dict()}
    if as_json:
        print_json(result)
        return
    rows = [
        (name, points(counts.precision), points(counts.recall), points(counts.f1), counts.gold)
        for name, counts in [*report.slots.items(), ("all slots", report.overall)]
    ]
    out.print(table(("slot", "precision", "recall", "F1", "spans"), rows))
    intents = f", intent accuracy {points(result['intent_accuracy'])}" if report.intents else ""
    out.print(
        f"\nVersion {model.version} on {report.utterances} utterances: F1 {points(result['f1'])}{intents}."
    )
    if learned:
        out.print(f"{learned} of these texts are in the training data, which flatters the score.")
