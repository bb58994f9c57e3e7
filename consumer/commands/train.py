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
from slotstream.utterance import Utterance


@click.command(cls=Sectioned, epilog=data.SOURCES)
@data.dataset("train,dev", with_lists=True)
@options.state
@data.restore
@learning.model
@learning.policy
@learning.holdout
@learning.scope
@learning.test_set
@learning.cluster
@options.as_json
@options.config
def train(
    dataset: data.Dataset,
    state: Path,
    ray_address: str | None,
    policy: str | None,
    restore: bool,
    test_set: list[Utterance] | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Store a dataset and train fully on all that is stored.

    Given only lists or patterns, a folder that has a model serves them at once, with no training.
    """
    from consumer.learning.opening import choose_recipe, choose_settings, open_learner
    from consumer.replicas.uploader import upload_if_shared
    from consumer.retrain.cluster import Cluster
    from consumer.retrain.job import InlineRetrainer
    from consumer.store.database import open_for_writing
    from consumer.store.examples import Examples
    from consumer.store.history import Entry
    from consumer.store.receipt import Outcome
    from slotstream.events import Event, Row

    choice = learning.take_choice(chosen)
    policy_choice = learning.policy_choice(policy, **chosen)
    rows = dataset.rows(restore=restore)
    with open_for_writing(state) as store, progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        cluster = Cluster(ray_address, warn) if ray_address else None
        retrainer = InlineRetrainer(lambda done: bar.update(task, total=1, completed=done), cluster)
        decisions: list[Entry] = []
        settings, recipe = choose_settings(store, policy_choice), choose_recipe(store, choice, test_set)
        learner = open_learner(
            store,
            settings,
            recipe,
            retrainer,
            announce=lambda entry, _: decisions.append(entry),
            test_set=test_set,
        )
        if learner.is_paused:
            raise SlotstreamError(f"{state} is held by a rollback; run `slotstream resume` first")
        has_examples = False

        def noted(row: Row) -> Row:
            nonlocal has_examples
            has_examples |= isinstance(row.content, Event) and not row.content.entry
            return row

        receipt = learner.curator.store(map(noted, accounted(rows)))
        err.print(f"In the store: {counted(receipt.outcomes)}.")
        if stale := receipt.outcomes[Outcome.STALE]:
            warn(
                f"Skipped {stale} as stale: they were corrected, deleted or forgotten since. "
                "--restore brings them back."
            )
        if not Examples(store).position:
            raise SlotstreamError("there is no example to train on; give a source that holds some")
        if has_examples or not learner.model:
            learner.train()
            learner.collect_retrain()
            if not decisions[-1].published:
                raise SlotstreamError(decisions[-1].explanation)
        learner.settle()
        learner.scrubber.scrub()
        upload_if_shared(store)
    print_status(read_status(state), as_json)
