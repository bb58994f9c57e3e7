"""Keep the newest served version at hand. It is loaded on a thread, so that tagging never waits for it."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from slotstream.errors import NoModel, SlotstreamError
from slotstream.model import Model

log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 0.5


class Follower:
    """If a version will not load, the last one answers on."""

    def __init__(self, latest: Callable[[Model | None], Model]) -> None:
        self._latest, self._failure = latest, ""
        self.model: Model | None = None

    def load(self) -> None:
        before, self.model = self.model, self._latest(self.model)
        self._failure = ""
        if self.model is not before:
            log.info("Tagging with version %d", self.model.version)

    def keep_loading(self, done: threading.Event) -> None:
        while not done.wait(_LOOK_EVERY_SECONDS):
            try:
                self.load()
            except (SlotstreamError, OSError) as error:
                self.report(error)

    def report(self, error: Exception) -> None:
        if str(error) != self._failure:
            self._failure = str(error)
            log.warning("Cannot load the served version: %s", error)


@contextmanager
def following(place: Path | str, *, may_wait: bool) -> Iterator[Follower]:
    """A path is a state folder or an exported model, and a string is a daemon's `--publish` location."""
    with ExitStack() as stack:
        if isinstance(place, Path):
            follower = Follower(partial(_latest_in, place))
            may_wait = may_wait and place.is_dir()
        else:
            from consumer.replicas.location import Location
            from consumer.replicas.mirror import Mirror

            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="slotstream-tag-"))
            follower = Follower(Mirror(Location(place), Path(folder)).latest)
        try:
            follower.load()
        except NoModel as error:
            if not may_wait:
                raise
            follower.report(error)
        done = threading.Event()
        thread = threading.Thread(target=follower.keep_loading, args=(done,), name="follow", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield follower


def _latest_in(state: Path, model: Model | None) -> Model:
    return model.latest() if model else Model.served_by(state).warmed()
