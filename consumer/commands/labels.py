"""`slotstream labels`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from consumer.commands.operate import ask, report, wait_for_retrain
from consumer.store.database import Store, open_for_asking, open_for_reading
from consumer.store.entry_counts import ENTRY_COUNTS
from consumer.store.records import RENAMES, SERVED, TOTALS
from consumer.store.renames import in_force
from slotstream.cli import options
from slotstream.cli.output import out, points, print_json, printable, table
from slotstream.errors import SlotstreamError

KINDS = ("slot", "intent")
_SHORTEST_MISSPELT, _TIMES_RARER = 4, 5


@click.command()
@click.argument("words", metavar="[rename OLD NEW | undo]", nargs=-1)
@options.option("--kind", type=click.Choice(KINDS), help="Needed if a slot and an intent share the name OLD.")
@options.state
@options.as_json
@options.config
def labels(words: tuple[str, ...], kind: str | None, state: Path, as_json: bool) -> None:
    """List the slots and intents, or rename one.

    `rename OLD NEW` changes the store and the served model at once, and maps later events too. If NEW exists,
    the two merge. `undo` takes back the last rename.
    """
    match words:
        case ():
            with open_for_reading(state) as store, store.transaction():
                _print(_listing(store), as_json)
        case ("rename", old, new):
            with open_for_asking(state) as store:
                _rename(store, kind, old, new, as_json)
        case ("undo",):
            with open_for_asking(state) as store:
                _undo(store, as_json)
        case _:
            raise click.UsageError("give `rename OLD NEW`, `undo`, or nothing")


def likely_typos(counts: Mapping[str, int]) -> dict[str, str]:
    """Names that differ from a commoner one in case or punctuation, or from a far commoner one by a letter.

    >>> likely_typos({"city": 90, "City": 40, "ctiy": 2, "time": 50, "tide": 45, "line1": 50, "line2": 1})
    {'City': 'city', 'ctiy': 'city'}
    """
    commonest, typos = defaultdict[str, list[str]](list), dict[str, str]()
    plain = {name: re.sub(r"[\W_]", "", name.casefold()) for name in counts}
    for name in sorted(counts, key=counts.__getitem__, reverse=True):
        letters = plain[name]
        # Two names are a slip apart if they are the same once each has lost at most one letter.
        places = range(len(letters)) if len(letters) >= _SHORTEST_MISSPELT else ()
        forms = [letters, *(letters[:at] + letters[at + 1 :] for at in places if letters[at].isalpha())]
        for other in (each for form in forms for each in commonest[form][:1]):
            if plain[other] == letters or counts[other] >= _TIMES_RARER * counts[name]:
                typos.setdefault(name, other)
        for form in forms:
            commonest[form].append(name)
    return typos


def _counts(store: Store, kind: str) -> dict[str, int]:
    stored = ((*label.partition(":"), count) for label, count in TOTALS.read(store).labels.items())
    return {name: count for its_kind, _, name, count in stored if its_kind == kind}


def _listing(store: Store) -> dict[str, Any]:
    served, found = SERVED.read(store), {}
    for kind, scores in zip(KINDS, (served.slots, served.intents) if served else ({}, {}), strict=True):
        typos = likely_typos(counts := _counts(store, kind))
        found[f"{kind}s"] = {
            name: {
                "examples": count,
                **(asdict(scores[name]) if name in scores else {"f1": None, "support": 0}),
                "likely_typo_of": typos.get(name),
            }
            for name, count in sorted(counts.items())
        }
    found |= ENTRY_COUNTS.read(store)._asdict()
    renames = in_force(RENAMES.read(store)).values()
    return found | {"renames": [{"kind": each.kind, "old": each.old, "new": each.new} for each in renames]}


def _print(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    for kind in KINDS:
        rows = [
            (
                name,
                each["examples"],
                points(each["f1"]),
                each["support"],
                f"likely a typo of {each['likely_typo_of']}" if each["likely_typo_of"] else "",
            )
            for name, each in found[f"{kind}s"].items()
        ]
        if rows:
            out.print(
                table((kind, "examples", "reservoir F1", "judged on", ""), rows, text_columns=(0, 4)), ""
            )
    if found["list_values"] or found["patterns"]:
        click.echo("List values: {list_values}. Patterns: {patterns}.".format(**found))
    for each in found["renames"]:
        click.echo(printable("The {kind} {old} was renamed to {new}.".format(**each)))


def _rename(store: Store, kind: str | None, old: str, new: str, as_json: bool) -> None:
    from consumer.store.entries import has_list
    from slotstream.events import checked_name

    old, new = old.strip(), checked_name(new, "label")
    counts = {each: _counts(store, each) for each in ([kind] if kind else KINDS)}
    if "slot" in counts and has_list(store, old):
        counts["slot"].setdefault(old, 0)
    kinds = [each for each, names in counts.items() if old in names]
    if not kinds:
        close = get_close_matches(old, [name for names in counts.values() for name in names], 1)
        hint = f"did you mean {close[0]!r}?" if close else "`slotstream labels` lists them"
        raise SlotstreamError(f"no example has the {kind or 'label'} {old!r}; {hint}")
    if len(kinds) > 1:
        raise click.UsageError(f"{old!r} is both a slot and an intent; say which with --kind")
    if old == new:
        raise click.UsageError("OLD and NEW are the same")
    (kind,) = kinds
    answer = ask(store, {"do": "rename", "kind": kind, "old": old, "new": new})
    done = f"Merged the {kind} {old} into" if new in counts[kind] else f"Renamed the {kind} {old} to"
    words = f"{done} {new}, in {counts[kind][old]} examples. Serving version {answer['version']}."
    report(answer | {"examples": counts[kind][old]}, words, as_json)


def _undo(store: Store, as_json: bool) -> None:
    if not (renames := in_force(RENAMES.read(store))):
        raise SlotstreamError("there is no rename to undo")
    last = renames[max(renames)]
    answer = ask(store, {"do": "undo_rename", "place": max(renames)}, then_learn=True)
    before = answer.pop("last_decision")
    if answer.pop("retraining"):
        answer |= wait_for_retrain(store, before)[1]
    report(
        answer, f"The {last.kind} {last.old} has its name back. Serving version {answer['version']}.", as_json
    )
