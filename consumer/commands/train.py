"""`slotstream train`."""

from pathlib import Path
from typing import Any

import click

from consumer.commands import options as learning
from consumer.commands.reports import print_status
from consumer.status import read_status
from slotstream.cli import options
from slotstream.cli.output import err, progress_bar, report_rejections
from slotstream.errors import SlotstreamError


@click.command()
@options.dataset("train,dev")
@options.state
@learning.model
@learning.policy
@learning.holdout
@options.as_json
@options.config
def train(
    sources: tuple[str, ...],
    splits: list[str],
    state: Path,
    tagger: str | None,
    encoder: str | None,
    policy: str,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Store a dataset and train fully on all that is stored.

    SOURCE is a JSON Lines file of events, a seq.in folder, a folder of such splits, or "demo".
    """
    from consumer.examples import Examples
    from consumer.history import Entry
    from consumer.learner import Learner
    from consumer.metrics import Metrics
    from consumer.recipe import blank_tagger
    from consumer.retraining import InlineRetrainer
    from consumer.store import open_for_writing

    settings = learning.policy_settings(policy, **chosen)
    rows = options.read_dataset(sources, splits)
    with open_for_writing(state) as store, progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        retrainer = InlineRetrainer(lambda done: bar.update(task, total=1, completed=done))
        decisions: list[Entry] = []
        blank = blank_tagger(store, tagger, encoder, settings.seed)
        learner = Learner(store, settings, blank, retrainer, Metrics(state), decisions.append)
        receipt = learner.store(rows, {})
        report_rejections(receipt.rejected)
        outcomes = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in receipt.outcomes.items())
        err.print(f"Read {receipt.outcomes.total()} rows: {outcomes or 'none'}.")
        if len(receipt.rejected) == receipt.outcomes.total() or not Examples(store).position:
            raise SlotstreamError("the source holds no usable event")
        learner.train()
        learner.collect_retrain()
    if not decisions[-1].published:
        raise SlotstreamError(decisions[-1].explanation)
    print_status(read_status(state), as_json)
