"""Run the HTTP server on a thread beside its owner's loop."""

import atexit
import gc
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn

from consumer.web.access import Access
from consumer.web.app import Service, create_app
from consumer.web.batcher import Batcher
from consumer.web.connections import Connection
from slotstream.errors import SlotstreamError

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
    is_ipv6 = ":" in access.host
    try:
        listener = socket.create_server(
            (access.host, access.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SlotstreamError(
            f"cannot listen on {access.host}:{access.port}: {error.strerror}; choose another --host or --port"
        ) from error
    sys.setswitchinterval(_SWITCH_SECONDS)
    with listener, closing(Batcher(service.current)) as batcher:
        app = create_app(service, access, batcher)
        config = uvicorn.Config(
            app, http=Connection, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="http")
        host = f"[{access.host}]" if is_ipv6 else access.host
        address = f"http://{host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
