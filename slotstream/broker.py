"""Connect to Kafka, for the daemon and the producer alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError

from slotstream.errors import SlotstreamError

TIMEOUT_MS = 10_000


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str

    def client_settings(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": [server.strip() for server in self.servers.split(",")],
            "client_id": "slotstream",
            "bootstrap_timeout_ms": TIMEOUT_MS,
        }

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaTimeoutError as error:
            raise SlotstreamError(
                f"no answer from Kafka at {self.servers}; check --bootstrap-servers and that the broker is up"
            ) from error
        except KafkaError as error:
            raise SlotstreamError(f"Kafka at {self.servers}, topic {self.name!r}: {error}") from error
