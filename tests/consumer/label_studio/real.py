"""The real Label Studio, on loopback, and a recorder of what it asks."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.broker import free_port
from tests.support.helpers import running, wait_for

USER, PASSWORD, KEY = "labeller@example.com", "a-long-password", "0" * 40
SETTINGS = {
    # It tells nobody of itself.
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    # As the manual says: it may call loopback, and still no other private address.
    "USE_DEFAULT_BANNED_SUBNETS": "false",
    "USER_ADDITIONAL_BANNED_SUBNETS": "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,169.254.0.0/16",
    # On a loaded machine, its usual second is not enough.
    **dict.fromkeys(["ML_TIMEOUT_HEALTH", "ML_TIMEOUT_SETUP", "WEBHOOK_TIMEOUT"], "120"),
}


@contextmanager
def label_studio(program, folder):
    """Yields a client of its API."""
    port = free_port()
    command = (
        *(
            program,
            "start",
            "--no-browser",
            "--internal-host",
            "127.0.0.1",
            "--port",
            port,
            "--data-dir",
            folder,
        ),
        *("--username", USER, "--password", PASSWORD, "--user-token", KEY, "--enable-legacy-api-token"),
    )
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), **SETTINGS}
    with (
        running(*command, log=folder / "log", env=variables, cwd=folder) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Token {KEY}"}, timeout=300
        ) as api,
    ):

        def is_up():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return api.get("/health").is_success

        wait_for(is_up, 1200)
        yield api


@contextmanager
def recording(target):
    """Yields an address that stands for `target`, and the list of what was posted to it."""
    posted = []

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = httpx.request(
                self.command, target + self.path, content=body, headers=dict(self.headers), timeout=300
            )
            if body and answer.is_success:
                request = json.loads(body)
                request |= dict.fromkeys(request.keys() & {"hostname", "access_token"}, "left-out")
                if isinstance(request.get("project"), dict):
                    request["project"] |= dict.fromkeys(request["project"].keys() & {"token"}, "left-out")
                posted.append({"path": self.path, "body": request})
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", posted
        finally:
            server.shutdown()
