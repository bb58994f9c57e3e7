"""Run the HTTP server on a thread beside its owner's loop."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from consumer.web.access import Access
from consumer.web.app import Service, create_app
from consumer.web.batcher import Batcher
from consumer.web.listening import listening

# A query takes the interpreter lock back after every tensor operation. At Python's usual 5 ms, each of
# those can wait that long for the learner.
_SWITCH_SECONDS = 0.0001


def spare_queries_from_collection() -> None:
    """Call once the model is loaded. A full garbage collection through the libraries stalls every thread."""
    gc.collect()
    gc.freeze()
    atexit.register(gc.unfreeze)  # Else native libraries report their objects as leaked.


@contextmanager
def serving(service: Service, access: Access) -> Iterator[str]:
    """Yields the address. Requests in flight are answered before it ends."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    with (
        closing(Batcher(service.current)) as batcher,
        listening(create_app(service, access, batcher), access) as address,
    ):
        yield address
