"""`slotstream retrain`, `rollback` and `resume`. Each works with or without a running daemon."""

import time
from itertools import count
from pathlib import Path
from typing import Any

import click

from consumer.store import history, requests
from consumer.store.database import Store, open_for_asking, open_for_writing
from consumer.store.records import SETTINGS
from policy.decision import Kind
from policy.settings import Settings
from slotstream.checkpoints import Checkpoints
from slotstream.cli import options
from slotstream.cli.output import err, print_json, printable, progress_bar
from slotstream.errors import SlotstreamError

_LOOK_EVERY_SECONDS, _LOOKS_BETWEEN_ASKS = 0.1, 20


@click.command()
@options.option(
    "--wait", is_flag=True, help="Return once the daemon serves the new model, or has discarded it."
)
@options.state
@options.as_json
@options.config
def retrain(wait: bool, state: Path, as_json: bool) -> None:
    """Retrain fully now. The new model must pass the guard.

    A running daemon does it in the background. With none, this command does it.
    """
    with open_for_asking(state) as store:
        answer = ask(store, {"do": "retrain"}, then_learn=True)
        before = answer.pop("last_decision")
        if wait or (answer["alone"] and not answer["held"]):
            ending, served = wait_for_retrain(store, before)
            words = f"Serving version {served['version']}: {ending.explanation}."
            report(served | {"outcome": ending.kind}, words, as_json)
            return
    words = (
        "It starts after `slotstream resume`."
        if answer["held"]
        else "`slotstream history` will show its end."
    )
    report(answer | {"outcome": "asked"}, f"Asked for a retrain. {words}", as_json)


def wait_for_retrain(store: Store, after: int) -> tuple[history.Entry, requests.Answer]:
    """How the next retrain ends, and what is then served. If the daemon stops, the retrain runs here."""
    for look in count():
        endings = [
            each for each in history.read(store, after=after) if each.kind in (Kind.SWAP, Kind.DISCARD)
        ]
        if endings:
            break
        if not look % _LOOKS_BETWEEN_ASKS and ask(store, {"do": "report"}, then_learn=True)["held"]:
            raise SlotstreamError("a rollback holds the model; the retrain starts after `slotstream resume`")
        time.sleep(_LOOK_EVERY_SECONDS)
    if endings[0].error:
        raise SlotstreamError(endings[0].explanation)
    # A daemon answers between two rounds, and so only once it serves what it has decided.
    return endings[0], ask(store, {"do": "report"})


@click.command()
@click.argument("version", type=click.IntRange(1), required=False)
@options.state
@options.as_json
@options.config
def rollback(version: int | None, state: Path, as_json: bool) -> None:
    """Serve an earlier version, and hold it until `resume`.

    With no VERSION, the kept one that was served before the current one. `status` lists those that are kept.
    Events are still stored meanwhile.
    """
    with open_for_asking(state) as store:
        if version is None:
            checkpoints = Checkpoints(state)
            if not (earlier := checkpoints.before(checkpoints.pointer())):
                raise SlotstreamError("no earlier version is kept")
            version = earlier[0]
        answer = ask(store, {"do": "rollback", "version": version})
    report(answer, f"Serving version {version}, held until `slotstream resume`.", as_json)


@click.command()
@options.state
@options.as_json
@options.config
def resume(state: Path, as_json: bool) -> None:
    """End a rollback, and learn on from the held version.

    All that was stored since that version is learned, so `forget` or correct any bad events first.
    """
    with open_for_asking(state) as store:
        answer = ask(store, {"do": "resume"})
    when = "when the daemon starts" if answer["alone"] else "now"
    words = f"Learning goes on from version {answer['version']} {when}."
    report(answer, words if answer["resumed"] else "No version was being held.", as_json)


def ask(store: Store, request: dict[str, Any], *, then_learn: bool = False) -> requests.Answer:
    """The answer says whether this command acted `alone`, with no daemon."""
    alone = False

    def answer_alone() -> None:
        nonlocal alone
        with open_for_writing(store.state) as locked:
            _answer(locked, then_learn)
        alone = True

    def waiting() -> None:
        err.print(f"Waiting for the process that is learning in {store.state} to finish its step.")

    return requests.ask(store, request, answer_alone, waiting) | {"alone": alone}


def report(answer: requests.Answer, words: str, as_json: bool) -> None:
    if as_json:
        print_json({name: value for name, value in answer.items() if name != "alone"})
    else:
        click.echo(printable(words))


def _answer(store: Store, then_learn: bool) -> None:
    """With the settings that the folder last ran under."""
    from consumer.learning.opening import choose_recipe, open_learner
    from consumer.learning.operations import answer_requests
    from consumer.replicas.uploader import upload_if_shared
    from consumer.retrain.job import InlineRetrainer

    with progress_bar() as bar:
        task = bar.add_task("Training", total=None, visible=then_learn)
        retrainer = InlineRetrainer(lambda done: bar.update(task, total=1, completed=done))
        learner = open_learner(store, SETTINGS.read(store) or Settings(), choose_recipe(store, {}), retrainer)
        answer_requests(store, learner)
        if then_learn:
            learner.settle()
    upload_if_shared(store)
