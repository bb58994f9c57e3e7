"""The one way to open a learner, for the daemon and for every command."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from consumer.learning import unlabelled
from consumer.learning.calibrator import Calibrator
from consumer.learning.curator import Curator
from consumer.learning.journal import Journal
from consumer.learning.judges import Judges
from consumer.learning.learner import Learner
from consumer.learning.lists import ListKeeper
from consumer.learning.publisher import Publisher
from consumer.learning.retrains import Retrains
from consumer.learning.screener import Screener
from consumer.metrics import Metrics
from consumer.retrain.job import Job, Retrainer
from consumer.status import FolderReports
from consumer.store import conventions, own_test_set, suspects
from consumer.store.database import Store
from consumer.store.editor import Editor
from consumer.store.history import Entry
from consumer.store.intake import index_message_keys
from consumer.store.records import POLICY, RECIPE, SETTINGS
from consumer.store.reservoir import StoredReservoir
from policy.policy import Policy
from policy.settings import Settings
from slotstream import taggers
from slotstream.errors import SlotstreamError
from slotstream.model import Model
from slotstream.taggers import Recipe
from slotstream.taggers.recipe import Choice
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Utterance

log = logging.getLogger(__name__)


def choose_settings(store: Store, choice: Choice) -> Settings:
    """A state folder keeps its policy's settings, but for what the user names."""
    return (SETTINGS.read(store) or Settings()).changed(choice)


def choose_recipe(store: Store, choice: Choice, test_set: list[Utterance] | None = None) -> Recipe:
    """It keeps its recipe likewise."""
    if "encoder" in choice and Path(choice["encoder"]).is_dir():
        choice = {**choice, "encoder": str(Path(choice["encoder"]).resolve())}
    recipe = _stored_recipe(store).changed(choice)
    if "pretrain_text" in choice:
        recipe = replace(
            recipe, pretrain_text=unlabelled.keep(store, Path(choice["pretrain_text"]), test_set or [])
        )
    return recipe


def _stored_recipe(store: Store) -> Recipe:
    """In today's edition. The served model then differs from it, and so is retrained."""
    stored = RECIPE.read(store)
    recipe = stored.upgraded()
    if recipe.encoder_layers != stored.encoder_layers:
        try:
            taggers.fetch_encoder(recipe, store.state)
        except SlotstreamError as error:  # The folder must open offline too.
            log.warning(
                "keeping one encoder layer until you give --encoder-layers %s: %s",
                recipe.encoder_layers,
                error,
            )
            return replace(recipe, encoder_layers=stored.encoder_layers)
    return recipe


def open_learner(
    store: Store,
    settings: Settings,
    recipe: Recipe,
    retrainer: Retrainer,
    *,
    announce: Callable[[Entry, Model | None], None] = lambda *_: None,
    metrics: Metrics | None = None,
    test_set: list[Utterance] | None = None,
    tombstones: bool = False,
    threads: int | None = None,
) -> Learner:
    """Bring the folder in line with these settings, and go on from its served version.

    `announce` is given each decision, and the model that is served after it. Without `test_set`, the
    folder keeps its own.
    """
    untrained = taggers.create(recipe, store.state, settings.seed)
    use_threads(threads or usable_cores())
    if has_new_test_set := test_set is not None and test_set != own_test_set.read(store):
        own_test_set.replace(store, test_set or [])
    reservoir = StoredReservoir(store, settings)
    has_learned_test_texts = reservoir.fit_to_settings()
    if tombstones:
        index_message_keys(store)
    judges, calibrator = Judges(store, reservoir), Calibrator(settings.out_of_scope_share)
    publisher = Publisher(store, judges, untrained, calibrator, ListKeeper(store, judges, settings))
    publisher.lists.erase()  # In case a crash came first.
    damage = publisher.reopen()
    policy, before = Policy(settings, POLICY.read(store)), SETTINGS.read(store)
    has_new_limit = before is not None and before.recent != settings.recent
    if publisher.served and (has_new_limit or has_learned_test_texts):
        policy.require_retrain()
    if has_new_test_set:
        policy.after_new_test_set()
    metrics = metrics or Metrics(FolderReports(store.state))
    journal = Journal(store, policy, publisher, metrics, announce)
    retrains = Retrains(
        retrainer, Job(store.state, untrained.recipe, settings.seed, settings.recent), untrained
    )
    editor, screener = Editor(store, reservoir, tombstones=tombstones), Screener(store, settings)
    curator = Curator(store, editor, screener, policy, publisher, journal, retrains, metrics)
    learner = Learner(store, curator, policy, publisher, journal, retrains, metrics)
    with store.transaction():
        SETTINGS.write(store, settings)
        RECIPE.write(store, untrained.recipe)
        learner.start()
    unlabelled.drop_all_but(untrained.recipe, store.state)
    if has_new_limit and settings.recent:
        # The limit says that a convention has changed, which is the user's word for a change that lasts.
        learner.curator.accept(
            conventions.still_in_use(store, suspects.read(store, last=settings.recent)), convert=False
        )
    if damage:
        learner.report_damage(damage)
    return learner
