"""`slotstream suspects`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumer.commands import selecting
from consumer.commands.operate import ask, report, wait_for_retrain
from consumer.commands.showing import as_markup, describe
from consumer.store.database import Store, open_for_asking, open_for_browsing
from slotstream.cli import options
from slotstream.cli.output import err, print_json, printable

if TYPE_CHECKING:
    from consumer.store.suspects import Suspect

_SHIFTS_SHOWN, _EVENTS_SHOWN = 8, 5


@click.command()
@selecting.selection
@options.option("--accept", is_flag=True, help="They are right: learn them, and return once that is served.")
@options.option("--discard", is_flag=True, help="They are wrong: remove them. Earlier labels stay.")
@options.option(
    "--keep-earlier", is_flag=True, help="With --accept, leave the examples that they contradict as they are."
)
@options.option("--all", "show_all", is_flag=True, help="List every one, and not only the newest.")
@options.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.state
@options.as_json
@options.config
def suspects(
    accept: bool,
    discard: bool,
    keep_earlier: bool,
    show_all: bool,
    yes: bool,
    state: Path,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Show the events that are held back, or settle them.

    It is about those that match every option given, and with none about all of them.
    """
    from consumer.store.suspects import read, waiting

    if accept and discard:
        raise click.UsageError("give --accept or --discard, not both")
    with (open_for_asking if accept or discard else open_for_browsing)(state) as store:
        selection = selecting.take_selection(store, chosen).as_of_now()
        found = list(read(store, waiting(selection.revisions())))
        if not (accept or discard):
            _show(store, found, show_all, as_json)
        elif not found:
            report({"accepted" if accept else "discarded": 0}, "No suspect matches.", as_json)
        elif discard:
            _confirm(f"This removes {len(found)} suspects for good.", "Discard them?", yes)
            answer = ask(store, {"do": "discard", "selection": asdict(selection)})
            report(answer, "Discarded {discarded} suspects.".format(**answer), as_json)
        else:
            _confirm(
                f"This learns {len(found)} suspects." + ("" if keep_earlier else _effect(store, found)),
                "Accept them?",
                yes,
            )
            _accept(
                store, {"do": "accept", "selection": asdict(selection), "convert": not keep_earlier}, as_json
            )


def _confirm(effect: str, question: str, yes: bool) -> None:
    err.print("\n".join(map(printable, effect.split("\n"))))
    if not yes:
        click.confirm(question, abort=True, err=True)


def _effect(store: Store, found: "Sequence[Suspect]") -> str:
    from consumer.store.conventions import outdated, shifts

    fates = Counter(labels is None for _, labels in outdated(store, found))
    if not fates:
        return ""
    changes = "".join(f"\n  {printable(str(each))}" for each in shifts(store, found) if each.is_convention)
    return (
        f" They change what labels mean:{changes}\n"
        f"So {fates[False]} earlier examples are relabelled to match, "
        f"and {fates[True]} are set aside. --keep-earlier leaves those as they are."
    )


def _accept(store: Store, request: dict[str, Any], as_json: bool) -> None:
    answer = ask(store, request, then_learn=True)
    before = answer.pop("last_decision")
    if answer["accepted"]:
        answer |= wait_for_retrain(store, before)[1]
    words = "Accepted {accepted} suspects, and changed {converted} earlier examples.".format(**answer)
    report(answer, f"{words} Serving version {answer['version']}.", as_json)


def _show(store: Store, found: "Sequence[Suspect]", show_all: bool, as_json: bool) -> None:
    from consumer.store.conventions import in_words, shifts
    from consumer.store.suspects import count_unproven

    if as_json:
        for _, revision, (_, differences) in found:
            how = [{"kind": kind, "sent": sent, "expected": expected} for kind, sent, expected in differences]
            print_json(
                describe(revision) | {"differences": how, "why": "; ".join(map(in_words, differences))}
            )
        return
    if not found:
        click.echo("There are no suspects.")
        return
    labellers = Counter(each.revision.labeller for each in found)
    lines = [f"{len(found)} events are held back, since they differ from what was learned:"]
    lines += [f"  {shift}" for shift in shifts(store, found)[:_SHIFTS_SHOWN]]
    lines += [
        f"  {count} are from the labeller {name}"
        for name, count in labellers.most_common(_SHIFTS_SHOWN)
        if name
    ]
    if unproven := count_unproven(store):
        lines.append(
            f"  {unproven} others from among them are learned without their slots, which may be missing"
        )
    lines += ["", "All of them:" if show_all or len(found) <= _EVENTS_SHOWN else "The newest:"]
    for _, revision, doubt in found if show_all else found[-_EVENTS_SHOWN:]:
        lines += [f"  {revision.source}:{revision.offset}  {as_markup(revision.utterance)}"]
        lines += [f"      {in_words(each)}" for each in doubt.differences]
    lines += [
        "",
        "If they are wrong:          slotstream suspects --discard",
        "If they are right:          slotstream suspects --accept",
        "If only a name has changed: slotstream labels rename OLD NEW",
    ]
    click.echo("\n".join(map(printable, lines)))
