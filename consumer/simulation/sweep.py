"""Several policies over one stream: in turn here, or in parallel on a cluster."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from consumer.learning.opening import choose_recipe
from consumer.retrain import model_files
from consumer.retrain.cluster import Cluster
from consumer.retrain.model_files import ModelFiles
from consumer.simulation.run import Run, run_policy
from consumer.simulation.stream import Stream
from consumer.store.database import open_for_writing
from policy.settings import Settings
from slotstream import taggers
from slotstream.taggers import Progress, Recipe
from slotstream.taggers.recipe import Choice


def run_all(
    stream: Stream,
    policies: Sequence[Settings],
    choice: Choice,
    check_every: int,
    progress: Progress,
    cluster: Cluster | None,
) -> list[Run]:
    with tempfile.TemporaryDirectory(prefix="slotstream-") as folder, open_for_writing(Path(folder)) as store:
        recipe = taggers.create(choose_recipe(store, choice), store.state).recipe  # Fetches the encoder.
        call = partial(_run, stream, recipe, model_files.pack(recipe, store.state), check_every)
        runs = cluster and cluster.map(
            call, policies, progress, folder=store.state, can_use_gpu=recipe.can_use_gpu
        )

    def progress_after(finished: int, done: float) -> None:
        progress((finished + done) / len(policies))

    return runs or [call(each, partial(progress_after, number)) for number, each in enumerate(policies)]


def _run(
    stream: Stream,
    recipe: Recipe,
    files: ModelFiles,
    check_every: int,
    settings: Settings,
    progress: Progress,
) -> Run:
    return run_policy(stream, settings, recipe, progress, check_every, files)
