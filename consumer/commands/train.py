"""`slotstream train`."""

from pathlib import Path
from typing import Any

import click

from consumer.commands import options as learning
from consumer.commands.reports import print_status
from consumer.status import read_status
from producer import options as data
from slotstream.cli import options
from slotstream.cli.help import Sectioned
from slotstream.cli.output import accounted, counted, err, progress_bar, warn
from slotstream.errors import SlotstreamError


@click.command(cls=Sectioned, epilog=data.SOURCES)
@data.dataset("train,dev")
@options.state
@learning.model
@learning.policy
@learning.holdout
@learning.cluster
@options.as_json
@options.config
def train(
    dataset: data.Dataset,
    state: Path,
    ray_address: str | None,
    policy: str,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Store a dataset and train fully on all that is stored."""
    from consumer.learning.opening import choose_recipe, open_learner
    from consumer.replicas.uploader import upload_if_shared
    from consumer.retrain.cluster import Cluster
    from consumer.retrain.job import InlineRetrainer
    from consumer.store.database import open_for_writing
    from consumer.store.examples import Examples
    from consumer.store.history import Entry

    choice = learning.take_choice(chosen)
    settings = learning.policy_settings(policy, **chosen)
    rows = dataset.rows()
    with open_for_writing(state) as store, progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        cluster = Cluster(ray_address, warn) if ray_address else None
        retrainer = InlineRetrainer(lambda done: bar.update(task, total=1, completed=done), cluster)
        decisions: list[Entry] = []
        recipe = choose_recipe(store, choice)
        learner = open_learner(
            store, settings, recipe, retrainer, announce=lambda entry, _: decisions.append(entry)
        )
        if learner.is_paused:
            raise SlotstreamError(f"{state} is held by a rollback; run `slotstream resume` first")
        receipt = learner.store(accounted(rows))
        err.print(f"In the store: {counted(receipt.outcomes)}.")
        if not Examples(store).position:
            raise SlotstreamError("the source holds no usable event")
        learner.train()
        learner.collect_retrain()
        if not decisions[-1].published:
            raise SlotstreamError(decisions[-1].explanation)
        learner.settle()
        learner.scrubber.scrub()
        upload_if_shared(store)
    print_status(read_status(state), as_json)
