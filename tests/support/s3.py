"""SeaweedFS as a real S3 server, on loopback."""

import json
from contextlib import contextmanager, suppress

import s3fs
from botocore.exceptions import BotoCoreError

from tests.broker import free_port
from tests.support.helpers import need, running, wait_for

KEY, SECRET = "test-key", "test-secret-of-the-bucket"


class S3:
    def __init__(self, folder):
        need("weed")
        self._folder, self._ports = folder, {}
        for service in ("master", "volume", "filer", "s3"):
            self._ports |= {f"{service}.port": free_port(), f"{service}.port.grpc": free_port()}
        endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.variables = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False
        )

    @contextmanager
    def running(self):
        folder, credentials = self._folder, [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = self._ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 30,
            "filer.localSocket": folder / "filer.sock",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
            "s3.config": folder / "s3.json",
        }
        command = "weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())
        with running(*command, log=folder / "weed.log", cwd=folder):
            wait_for(self._has_made_a_bucket)
            yield self

    def _has_made_a_bucket(self):
        with suppress(OSError, BotoCoreError):  # It is still starting.
            self.files.mkdir("models")
            return True
        return False
