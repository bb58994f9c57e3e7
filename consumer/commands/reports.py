"""`slotstream status` and `slotstream history`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from consumer.commands.showing import local_time
from consumer.status import read_status, worst
from consumer.store.daily import read as read_days
from consumer.store.database import open_for_reading
from consumer.store.history import read
from slotstream.cli import options
from slotstream.cli.output import counted, out, points, print_json, printable, table

_WORST_LABELS, _SHORTEST_RANGE = 5, 10
_RANGE = "{examples} examples in {source}:{first}..{last}"
_DAILY = {
    "reservoir F1": "reservoir_f1",
    "intents": "reservoir_intent_accuracy",
    "test F1": "test_f1",
    "test intents": "test_intent_accuracy",
}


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
@options.option("--last", type=click.IntRange(1), help="Only this many of the newest lines.")
@options.option("--daily", is_flag=True, help="The served model's scores at the end of each day instead.")
@options.as_json
@options.config
def history(state: Path, last: int | None, daily: bool, as_json: bool) -> None:
    """List every decision with its reason, oldest first."""
    with open_for_reading(state) as store:
        found = read_days(store, last) if daily else [entry.to_dict() for entry in read(store, last)]
    if as_json:
        for each in found:
            print_json(each)
    elif daily:
        rows = [
            (each["day"], each["version"], *(points(each[name]) for name in _DAILY.values()))
            for each in found
        ]
        out.print(table(("day", "version", *_DAILY), rows))
    else:
        line = "{:<19}  {:<11}  {:>7}  {:>8}  {:>5}  {:>9}  {:>5}  {:>7}  {}"
        click.echo(
            line.format(
                "time", "decision", "version", "examples", "F1", "reference", "live", "intents", "why"
            )
        )
        for each in found:
            scores = (points(each[name]) for name in ("f1", "reference_f1", "live_f1", "intent_accuracy"))
            facts = _local(each["time"]), each["kind"], each["version"] or "-", each["examples"]
            click.echo(line.format(*facts, *scores, printable(each["explanation"])))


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
    if found.get("list_values") or found.get("patterns"):
        rows.append(("Lists", "{list_values} values, {patterns} patterns".format(**found)))
    if count := found.get("held_entries"):
        why = found["entries_held_because"]
        rows.append(("", f"{count} are held back, since {why}; `slotstream lists --held` shows them"))
    rows += _score_rows(found)
    rows.append(("Decisions", counted(found["decisions"])))
    if why := found.get("refused_because"):
        rows.append(("Refused", f"{found['refusals']} updates in a row: {why}"))
    rows += [("Waiting", _RANGE.format(**part)) for part in found["waiting_offsets"]]
    if count := found.get("suspects"):
        rows.append(("Suspect", f"{count} events are held back; `slotstream suspects` says why"))
        rows += [
            ("", f"{n} are by {name}, who is often wrong") for name, n in found["suspect_labellers"].items()
        ]
        rows += [
            ("", _RANGE.format(**part))
            for part in found["suspect_offsets"]
            if part["examples"] >= _SHORTEST_RANGE
        ]
    rows += [("Problem", problem) for problem in found.get("problems", [])]
    if found["lost_events"]:
        rows.append(("Lost", f"retention took up to {found['lost_events']} events before they were read"))
    if times := found.get("truncations"):
        rows.append(
            ("Truncated", f"Kafka dropped the end of a partition {times} times, with any unread events in it")
        )
    if stale := found.get("stale"):
        rows.append(("Stale", f"{stale} events were skipped, as corrected, deleted or forgotten since"))
    rows.append(("Rejected", str(found["rejected"])))
    return rows + [("", "{source}:{offset}: {reason}".format(**each)) for each in found["latest_rejections"]]


def _score_rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    """An older server's status lacks the later fields."""
    rows, accuracy = [], found.get("reservoir_intent_accuracy")
    if found["reservoir_f1"] is not None:
        low, high = map(points, found["reservoir_f1_interval"])
        rows += [
            ("Reservoir F1", f"{points(found['reservoir_f1'])} (95% interval {low} to {high})"),
            ("Reference F1", f"{points(found['reference_f1'])}, with ε = {found['epsilon']:g}"),
            ("Live F1", points(found["live_f1"])),
        ]
    elif accuracy is None:
        rows.append(("Reservoir F1", "not known until more is held out"))
    if accuracy is not None:
        reference, live = (points(found[f"{each}_intent_accuracy"]) for each in ("reference", "live"))
        rows.append(("Intent accuracy", f"{points(accuracy)} (reference {reference}, live {live})"))
    for kind in ("slots", "intents"):
        if labels := worst(found.get(kind, {}), _WORST_LABELS):
            scores = (f"{name} {points(each['f1'])} (of {each['support']})" for name, each in labels.items())
            rows.append((f"Worst {kind}", ", ".join(scores)))
    if found.get("test_examples"):
        rows.append(("Test set", f"{_test_scores(found)}, on {found['test_examples']} examples"))
        if then := found["a_week_ago"]:
            rows.append(("", f"{_test_scores(then)} on {then['day']}"))
    return rows


def _test_scores(found: dict[str, Any]) -> str:
    return f"F1 {points(found['test_f1'])} and intent accuracy {points(found['test_intent_accuracy'])}"


def _kept_versions(found: dict[str, Any]) -> str:
    notes = {found["anchor"]: " (the anchor)", found["before_live_fell"]: " (before live F1 last fell)"}
    return ", ".join(f"{version}{notes.get(version, '')}" for version in found["kept_versions"])


def _local(time: str) -> str:
    return local_time(datetime.fromisoformat(time).timestamp())
