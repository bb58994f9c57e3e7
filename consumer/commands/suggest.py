"""`slotstream suggest`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumer.commands import handing
from slotstream.cli import options
from slotstream.cli.help import Sectioned
from slotstream.cli.output import counted, err, printable
from slotstream.errors import SlotstreamError
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Query, Span, Utterance

if TYPE_CHECKING:
    from consumer.choosing.suggesting import Suggestion
    from slotstream.events import Event

GUESSER = "suggest"


@click.command(cls=Sectioned)
@click.argument(
    "files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@options.state
@handing.output("the guesses")
@options.option("--column", metavar="NAME", help="The column or field that holds the text.  [default: text]")
@options.option(
    "--random-share",
    type=click.FloatRange(0, 1),
    default=0.1,
    help="The share that is drawn at random. Only those may be held out.",
)
@options.setting("--seed", type=click.IntRange(0), default=0, help="Seed of the draws.")
@options.kafka
@options.config
def suggest(
    files: tuple[str, ...],
    state: Path,
    count: int,
    to: str,
    as_labels: bool,
    column: str | None,
    random_share: float,
    seed: int,
    **kafka: Any,
) -> None:
    """Choose the texts most worth labelling.

    FILE has a text on each line, or is JSON Lines, a sheet or Parquet; - is standard input. With no FILE,
    it reads all that --topic holds.
    """
    from consumer.choosing import suggesting
    from consumer.choosing.known import Known
    from consumer.store.database import open_for_browsing
    from consumer.store.records import TOTALS
    from producer.tasks import Task
    from slotstream.model import Model

    handing.check_output(to, as_labels)
    skipped = Counter[str]()
    queries = _usable(_rows(files, column, kafka), skipped)
    with open_for_browsing(state) as store:
        known, labels = Known.in_store(store), TOTALS.read(store).labels
    model = Model.served_by(state)
    use_threads(usable_cores())
    texts, groups, counts = suggesting.suggest(
        queries, partial(model.tag, top=2), known, count, random_share, seed
    )
    if not (read := counts.pop("read", 0)):
        raise SlotstreamError("found no text" + "; name its column or field with --column" * bool(skipped))
    if to == "events":
        has_slots = any(label.startswith("slot:") for label in labels)
        handing.write_events(_as_event(each, as_labels, has_slots) for each in texts)
    else:
        tasks = (
            Task(guess, why, stored=False, holdout=not chosen, chosen=chosen) for guess, why, chosen in texts
        )
        handing.write_tasks(tasks, to, labels)
    drawn, left = sum(not each.chosen for each in texts), counted(counts + skipped)
    err.print(f"Suggested {len(texts)} of {read} texts, {drawn} of them at random. Not tagged: {left}.")
    if len(texts) < count:
        err.print("Any others are repeats, near-duplicates or junk.")
    for words, members in groups:
        err.print(
            printable(f"Perhaps a new intent: {len(members)} strange texts have {suggesting.quoted(words)}.")
        )


def _rows(files: tuple[str, ...], column: str | None, kafka: dict[str, Any]) -> Iterable[Query | None]:
    from producer import texts

    if files:
        if (
            click.get_current_context().get_parameter_source("topic")
            is click.core.ParameterSource.COMMANDLINE
        ):
            raise click.UsageError("give either FILE or --topic")
        return chain.from_iterable(texts.read(name, column) for name in files)
    if not (topic := options.take_topic(kafka)):
        raise click.UsageError("say what to choose from: FILE, or --bootstrap-servers and --topic")
    from consumer.sources.kafka.backlog import values_in

    return (texts.in_message(value, column) for value in values_in(topic))


def _usable(rows: Iterable[Query | None], skipped: Counter[str]) -> Iterator[Query]:
    for row in rows:
        if row:
            yield row
        else:
            skipped["without a usable text"] += 1


def _as_event(suggestion: "Suggestion", as_labels: bool, has_slots: bool) -> "tuple[Event, dict[str, Any]]":
    """A model that has met no slot cannot say that a text has none."""
    from consumer.commands.showing import as_markup
    from slotstream.events import Event

    guess, reason, chosen = suggestion
    spans = tuple(Span(each.start, each.end, each.label) for each in guess.spans) if has_slots else None
    guessed = Utterance(guess.text, spans, guess.intent, expects=guess.expects)
    notes = {"reads": as_markup(guessed), "reason": reason}
    if as_labels:
        return Event(guessed, holdout=not chosen, labeller=GUESSER, chosen=chosen), notes
    bare = Event(Utterance(guess.text, expects=guess.expects), holdout=not chosen, chosen=chosen)
    return bare, {"guess": handing.labels_of(guessed)} | notes
