"""Put the parts together, and run until told to stop."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

from consumer import logs
from consumer.label_studio.app import create_app
from consumer.label_studio.courier import Courier
from consumer.label_studio.guesses import Guesser
from consumer.label_studio.webhooks import Clerk, is_ours
from consumer.signals import stop_on_signal
from consumer.store.database import open_for_reading
from consumer.store.ledger import open_ledger
from consumer.store.lookups import keys_of, labellers_of
from consumer.web.access import Access
from consumer.web.listening import listening
from producer.replay import Send
from slotstream.api import Client

LEDGER = "label-studio.sqlite"


def run(
    served: Path | Client,
    connect: Callable[[], AbstractContextManager[Send]],
    ledger_file: Path | None,
    access: Access,
) -> None:
    """A wrong folder, address or destination is refused now, before any annotation depends on it."""
    state, guesser = served if isinstance(served, Path) else None, Guesser(served)
    if state:
        with open_for_reading(state):
            pass
    guesser.model_version()

    def is_shared(key: str) -> bool:
        return state is not None and not all(map(is_ours, labellers_of(state, key)))

    with (
        stop_on_signal() as stopping,
        open_ledger(ledger_file or (state or Path()) / LEDGER, is_shared) as ledger,
        closing(Courier(ledger, connect)) as courier,
    ):
        courier.deliver()
        clerk = Clerk(ledger, partial(keys_of, state) if state else lambda _: set())
        with listening(create_app(access, guesser, clerk, courier), access) as address:
            logs.log_address(address)
            courier.run(stopping)
