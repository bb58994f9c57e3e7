"""`slotstream status` and `slotstream history`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from consumer.commands.showing import local_time
from consumer.status import read_status
from consumer.store.database import open_for_reading
from consumer.store.history import read
from slotstream.cli import options
from slotstream.cli.output import counted, out, points, print_json, printable, table

_WORST_SLOTS = 5


@click.command()
@options.state_or_url
@options.as_json
@options.config
def status(as_json: bool, **where: Any) -> None:
    """Show what is stored and served."""
    target = options.folder_or_client(**where)
    print_status(read_status(target) if isinstance(target, Path) else target.status(), as_json)


@click.command()
@options.state
@options.option("--last", type=click.IntRange(1), help="Only this many of the newest decisions.")
@options.as_json
@options.config
def history(state: Path, last: int | None, as_json: bool) -> None:
    """List every decision with its reason, oldest first."""
    with open_for_reading(state) as store:
        entries = read(store, last)
    if as_json:
        for entry in entries:
            print_json(entry.to_dict())
        return
    line = "{:<19}  {:<11}  {:>7}  {:>8}  {:>5}  {:>9}  {:>5}  {}"
    click.echo(line.format("time", "decision", "version", "examples", "F1", "reference", "live", "why"))
    for entry in entries:
        scores = map(points, (entry.f1, entry.reference_f1, entry.live_f1))
        facts = _local(entry.time), entry.kind, entry.version or "-", entry.examples
        click.echo(line.format(*facts, *scores, printable(entry.explanation)))


def print_status(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        out.print(table(("", ""), _status_rows(found), text_columns=(0, 1)))


def _status_rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("Serving", "nothing yet")]
    if found["version"]:
        rows = [
            ("Serving", f"version {found['version']}, since {_local(found['published_at'])}"),
            ("Tagger", " on ".join(filter(None, [found["tagger"], found["encoder"]]))),
            ("Kept versions", _kept_versions(found)),
        ]
    if (validated := found["cross_validation_f1"]) is not None:
        rows.append(
            ("Ensemble", f"{found['folds']} folds, with a mean cross-validation F1 of {points(validated)}")
        )
    if found["held"]:
        rows.append(("Held", "by a rollback; nothing is learned until `slotstream resume`"))
    rows.append(("Examples", f"{found['examples']}, of which {found['held_out']} are held out"))
    if recent := found.get("recent"):
        rows.append(("Recent", f"only the newest {recent} are used; `--recent 0` lifts that"))
    if pins := found.get("pins"):
        rows.append(("Pins", str(pins)))
    if found["reservoir_f1"] is None:
        rows.append(("Reservoir F1", "not known until more is held out"))
    else:
        low, high = map(points, found["reservoir_f1_interval"])
        worst = sorted(found["slots"].items(), key=lambda slot: slot[1]["f1"])[:_WORST_SLOTS]
        rows += [
            ("Reservoir F1", f"{points(found['reservoir_f1'])} (95% interval {low} to {high})"),
            ("Reference F1", f"{points(found['reference_f1'])}, with ε = {found['epsilon']:g}"),
            ("Live F1", points(found["live_f1"])),
            ("Worst slots", ", ".join(f"{name} {points(s['f1'])} (of {s['support']})" for name, s in worst)),
        ]
    rows.append(("Decisions", counted(found["decisions"])))
    for title, key in (
        ("Waiting", "waiting_offsets"),
        ("Refused", "refused_offsets"),
        ("Suspect", "suspect_offsets"),
    ):
        rows += [
            (title, "{examples} examples in {source}:{first}..{last}".format(**part)) for part in found[key]
        ]
    rows += [("Problem", problem) for problem in found.get("problems", [])]
    if found["lost_events"]:
        rows.append(("Lost", f"retention took up to {found['lost_events']} events before they were read"))
    if stale := found.get("stale"):
        rows.append(("Stale", f"{stale} events were skipped, as corrected, deleted or forgotten since"))
    rows.append(("Rejected", str(found["rejected"])))
    return rows + [("", "{source}:{offset}: {reason}".format(**each)) for each in found["latest_rejections"]]


def _kept_versions(found: dict[str, Any]) -> str:
    notes = {found["anchor"]: " (the anchor)", found["before_live_fell"]: " (before live F1 last fell)"}
    return ", ".join(f"{version}{notes.get(version, '')}" for version in found["kept_versions"])


def _local(time: str) -> str:
    return local_time(datetime.fromisoformat(time).timestamp())
