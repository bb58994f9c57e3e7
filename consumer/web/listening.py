"""Run an application on a thread beside its owner's loop."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from consumer.web.access import Access
from consumer.web.connections import Connection
from slotstream.errors import SlotstreamError


@contextmanager
def listening(app: FastAPI, access: Access) -> Iterator[str]:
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
    with listener:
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
