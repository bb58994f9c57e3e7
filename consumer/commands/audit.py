"""`slotstream audit`."""

import json
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import click

from consumer.commands import handing
from consumer.commands.showing import as_markup, describe
from consumer.store.database import open_for_browsing
from slotstream.cli import options
from slotstream.cli.output import err, printable, progress_bar, table
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import PredictedSpan, Prediction, Utterance

if TYPE_CHECKING:
    from consumer.choosing.auditing import Rate
    from consumer.store.examples import Fields
    from consumer.store.revisions import Revision
    from producer.tasks import Task
    from slotstream.events import Event

_CONFLICTS_SHOWN, _LABELLERS_SHOWN = 10, 20
MENDER = "audit"


class _Mend(NamedTuple):
    stored: "Revision"
    proposed: Utterance
    chance: float
    reason: str


@click.command()
@options.state
@handing.output("the proposed mends")
@options.option(
    "--report",
    type=click.File("w", encoding="utf-8", lazy=False),
    help="Write every labeller's rate, and every text that is labelled in two ways, here as JSON.",
)
@options.config
def audit(state: Path, count: int, to: str, as_labels: bool, report: TextIO | None) -> None:
    """List the stored examples whose labels are most likely wrong, worst first.

    It trains the folder's tagger three times, each on two thirds of the examples.
    """
    from consumer.choosing.conflicts import conflicts
    from consumer.store.records import TOTALS

    handing.check_output(to, as_labels)
    mends, labellers = _audit(state, count)
    with open_for_browsing(state) as store:
        twofold, labels = list(conflicts(store)), TOTALS.read(store).labels
    if to == "events":
        handing.write_events(_as_event(each, as_labels) for each in mends)
    else:
        handing.write_tasks(map(_as_task, mends), to, labels)
    _summarise(len(mends), labellers, twofold)
    if report:
        rates = [{"labeller": name, **rate._asdict()} for name, rate in labellers.items()]
        json.dump({"labellers": rates, "conflicts": [list(map(describe, ways)) for ways in twofold]}, report)


def _audit(state: Path, count: int) -> "tuple[list[_Mend], dict[str | None, Rate]]":
    """The store is not held open meanwhile. What has been changed or deleted by the end is left out."""
    from consumer.choosing import auditing
    from consumer.choosing.findings import mended, worth_mending
    from consumer.retrain.example_file import ExampleFile
    from consumer.store import revisions, texts
    from consumer.store.examples import Examples
    from consumer.store.records import RECIPE, SETTINGS
    from slotstream import taggers

    ids, labellers, names = array("q"), list[str | None](), dict[str | None, str | None]()

    def noted(rows: "Iterator[tuple[int, str | None, Fields]]") -> "Iterator[Fields]":
        for example, labeller, fields in rows:
            ids.append(example)
            labellers.append(names.setdefault(labeller, labeller))
            yield fields

    with TemporaryFile() as file, progress_bar() as bar:
        with open_for_browsing(state) as store:
            settings, recipe = SETTINGS.read(store), RECIPE.read(store)
            too_old = Examples(store, settings.recent if settings else None).too_old
            examples = ExampleFile(noted(texts.in_use(store, too_old)), file)
        # An ensemble or pretraining would cost several times as much.
        tagger = taggers.create(replace(recipe, folds=1, pretrain_epochs=0, keep_best=False), state)
        use_threads(usable_cores())
        task = bar.add_task("Training three models", total=1)
        found = auditing.audit(
            examples, labellers, tagger, 2 * count, lambda done: bar.update(task, completed=done)
        )
        with open_for_browsing(state) as store:
            now = {
                each.example: each
                for each in revisions.with_ids(store, (ids[each.number] for each in found.doubted))
            }
        mends = []
        for chance, number, findings in found.doubted:
            stored, findings = now.get(ids[number]), worth_mending(findings)
            if stored and stored.utterance == examples[number] and not stored.is_pinned:
                reason = "; ".join(each.reason for each in findings)
                mends.append(_Mend(stored, mended(stored.utterance, findings), chance, reason))
    return mends[:count], found.labellers


def _as_event(mend: _Mend, as_labels: bool) -> "tuple[Event, dict[str, Any]]":
    """Without its labeller, or else `forget --labeller` would take a mend along with the mistake."""
    from slotstream.events import Event

    stored, proposed, chance, reason = mend
    notes = {
        "reads": as_markup(proposed if as_labels else stored.utterance),
        "reason": reason,
        "doubt": round(chance, 4),
        "labelled_by": stored.labeller,
    }
    if as_labels:
        return Event(proposed, stored.id, labeller=MENDER), {
            "stored": handing.labels_of(stored.utterance)
        } | notes
    return Event(stored.utterance, stored.id), {"proposed": handing.labels_of(proposed)} | notes


def _as_task(mend: _Mend) -> "Task":
    from producer.tasks import Task

    stored, proposed, chance, reason = mend
    text, sure = proposed.text, round(chance, 4)
    spans = [PredictedSpan(*span, text[span.start : span.end], sure) for span in proposed.spans or ()]
    guess = Prediction(text, spans, proposed.intent, sure, expects=proposed.expects)
    return Task(guess, f"{reason} · stored as: {as_markup(stored.utterance)}", stored=True, id=stored.id)


def _summarise(written: int, labellers: "dict[str | None, Rate]", twofold: "list[list[Revision]]") -> None:
    examples, doubtful = map(sum, zip(*labellers.values(), strict=True))
    err.print(
        f"{doubtful} of {examples} examples are more likely wrong than right. Wrote the worst {written}."
    )
    if any(labellers):
        rows = [
            (name or "(not named)", *rate, f"{rate.doubtful / rate.examples:.1%}")
            for name, rate in labellers.items()
        ]
        err.print("", table(("labeller", "examples", "doubtful", "rate"), rows[:_LABELLERS_SHOWN]), sep="")
    if twofold:
        err.print(f"\n{len(twofold)} texts are labelled in two ways:")
    for ways in twofold[:_CONFLICTS_SHOWN]:
        for number, each in enumerate(ways):
            origin = filter(None, (each.id and f"id {each.id}", each.labeller and f"by {each.labeller}"))
            err.print(printable("  or " * bool(number) + "; ".join([as_markup(each.utterance), *origin])))
    if len(twofold) > _CONFLICTS_SHOWN or len(labellers) > _LABELLERS_SHOWN:
        err.print("--report FILE lists them all.")
