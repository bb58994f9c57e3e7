"""The one way to open a learner, for the daemon and for every command."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from consumer.learning import unlabelled
from consumer.learning.learner import Learner
from consumer.learning.publisher import Publisher
from consumer.metrics import Metrics
from consumer.retrain.job import Retrainer
from consumer.status import FolderReports
from consumer.store.database import Store
from consumer.store.editor import Editor
from consumer.store.history import Entry
from consumer.store.intake import index_message_keys
from consumer.store.records import POLICY, RECIPE, SETTINGS
from consumer.store.reservoir import StoredReservoir
from policy.policy import Policy
from policy.settings import Settings
from slotstream import taggers
from slotstream.model import Model
from slotstream.taggers import Recipe
from slotstream.taggers.recipe import Choice
from slotstream.threads import usable_cores, use_threads


def choose_settings(store: Store, choice: Choice) -> Settings:
    """A state folder keeps its policy's settings, but for what the user names."""
    return (SETTINGS.read(store) or Settings()).changed(choice)


def choose_recipe(store: Store, choice: Choice) -> Recipe:
    """It keeps its recipe likewise."""
    if "encoder" in choice and Path(choice["encoder"]).is_dir():
        choice = {**choice, "encoder": str(Path(choice["encoder"]).resolve())}
    recipe = RECIPE.read(store).changed(choice)
    if "pretrain_text" in choice:
        recipe = replace(recipe, pretrain_text=unlabelled.keep(store, Path(choice["pretrain_text"])))
    return recipe


def open_learner(
    store: Store,
    settings: Settings,
    recipe: Recipe,
    retrainer: Retrainer,
    *,
    announce: Callable[[Entry, Model | None], None] = lambda *_: None,
    metrics: Metrics | None = None,
    tombstones: bool = False,
    threads: int | None = None,
) -> Learner:
    """Bring the folder in line with these settings, and go on from its served version.

    `announce` is given each decision, and the model that is served after it.
    """
    untrained = taggers.create(recipe, store.state, settings.seed)
    use_threads(threads or usable_cores())
    reservoir = StoredReservoir(store, settings)
    reservoir.fit_to_settings()
    if tombstones:
        index_message_keys(store)
    publisher = Publisher(store, reservoir, untrained)
    damage = publisher.reopen()
    policy, before = Policy(settings, POLICY.read(store)), SETTINGS.read(store)
    if publisher.served and before and before.recent != settings.recent:
        policy.require_retrain()
    learner = Learner(
        store,
        policy,
        Editor(store, reservoir, tombstones=tombstones),
        publisher,
        untrained,
        retrainer,
        metrics or Metrics(FolderReports(store.state)),
        announce,
    )
    with store.transaction():
        SETTINGS.write(store, settings)
        RECIPE.write(store, untrained.recipe)
        learner.start()
    unlabelled.drop_all_but(untrained.recipe, store.state)
    if damage:
        learner.report_damage(damage)
    return learner
