"""Connect to Kafka, for the daemon and the producer alike."""

import logging
import re
import socket
import ssl
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kafka.cluster import collect_hosts
from kafka.errors import (
    GroupAuthorizationFailedError,
    KafkaError,
    KafkaTimeoutError,
    RetriableError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from slotstream.errors import SlotstreamError
from slotstream.kafka_clients import Admin

if TYPE_CHECKING:
    from slotstream.registry import Registry

TIMEOUT_MS = 10_000
_TELLING = re.compile("Sasl|(?i:certificate)")


class Refused(SlotstreamError):
    """The broker and we do not accept each other's credentials. Trying again will not help."""


@dataclass(frozen=True)
class Security:
    """Naming a user or a certificate turns TLS on, unless the protocol says otherwise."""

    security_protocol: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    ssl_password: str | None = field(default=None, repr=False)

    @property
    def protocol(self) -> str:
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username or self.sasl_password:
            return "SASL_SSL"
        return "SSL" if self.ssl_cafile or self.ssl_certfile else "PLAINTEXT"

    def client_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"security_protocol": self.protocol}
        if "SASL" in self.protocol:
            if not (self.sasl_username and self.sasl_password):
                raise Refused(f"{self.protocol} needs --sasl-username and SLOTSTREAM_SASL_PASSWORD")
            settings["sasl_mechanism"] = self.sasl_mechanism
            settings["sasl_plain_username"], settings["sasl_plain_password"] = (
                self.sasl_username,
                self.sasl_password,
            )
        if "SSL" in self.protocol:
            settings["ssl_context"] = self.tls()
        return settings

    def tls(self, *, also_public: bool = False) -> ssl.SSLContext:
        """`also_public` trusts the system's authorities beside those of `ssl_cafile`."""
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
            if also_public:
                context.load_default_certs()
            if self.ssl_certfile:  # With no password at all, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, self.ssl_password or "")
        except OSError as error:
            raise Refused(
                f"cannot load the TLS files ({error}); they must be PEM, "
                "and a locked key needs SLOTSTREAM_SSL_PASSWORD"
            ) from None
        return context


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str
    security: Security = Security()
    registry: "Registry | None" = None

    def client_settings(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self._servers,
            "client_id": "slotstream",
            "bootstrap_timeout_ms": TIMEOUT_MS,
            **self.security.client_settings(),
        }

    def check_is_listening(self) -> None:
        """This fails at once, where a client would go on trying until its time is up."""
        for host, port, _ in collect_hosts(self._servers):
            with suppress(OSError), socket.create_connection((host, port), timeout=2):
                return
        raise self._why_unanswered()

    def admin(self, **settings: Any) -> Admin:
        with self.explaining_errors():
            return Admin(**self.client_settings(), **settings)

    def describe(self, admin: Admin) -> dict[str, Any]:
        """It is the first request to go where the brokers say that they are, and not where the user does."""
        for _ in (addresses := admin.addresses()):  # Each try goes to a broker that has not just failed.
            with suppress(KafkaError):
                return dict(admin.describe_topics([self.name])[0])
        if isinstance(why := self._why_unanswered(), Refused):
            raise why
        raise SlotstreamError(
            f"Kafka at {self.servers} sends its clients on to {', '.join(sorted(addresses.values()))}, "
            "where nothing answers; check the brokers' advertised.listeners"
        )

    def create_if_missing(self, admin: Admin, partitions: int) -> None:
        error = for_code(self.describe(admin)["error_code"])
        if error is UnknownTopicOrPartitionError:
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({self.name: {"num_partitions": partitions}}, wait_for_metadata=True)
        elif error.errno and not issubclass(error, RetriableError):
            raise error

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise self.explain(error) from error

    def explain(self, error: Exception) -> SlotstreamError:
        if isinstance(error, KafkaTimeoutError):
            return self._why_unanswered()
        if isinstance(error, TopicAuthorizationFailedError):
            return Refused(
                f"Kafka at {self.servers} denies access to topic {self.name!r} (TopicAuthorizationFailed); "
                "`consume` needs READ on it, and `produce` needs WRITE, and CREATE if it is missing. "
                "`tag` reads one topic and writes the other"
            )
        if isinstance(error, GroupAuthorizationFailedError):
            return Refused(f"Kafka at {self.servers} denies access to the --group; `tag` needs READ on it")
        cause = error if isinstance(error, KafkaError) else repr(error)
        return SlotstreamError(f"Kafka at {self.servers}, topic {self.name!r}: {cause}")

    def _why_unanswered(self) -> SlotstreamError:
        # The broker often hangs up before its reason is read, so any recent attempt may be the telling one.
        causes = _failures.take()
        cause = next(filter(_TELLING.search, causes), causes[-1] if causes else "")
        hung_up = any("disconnected" in each for each in causes)
        if "SaslAuthenticationFailed" in cause:
            return Refused(
                f"Kafka at {self.servers} refused the user name or password: authentication failed"
            )
        if "UnsupportedSaslMechanism" in cause or "IllegalSaslState" in cause:
            return Refused(
                f"Kafka at {self.servers} does not offer --sasl-mechanism {self.security.sasl_mechanism}"
            )
        if "certificate" in cause.lower():
            return Refused(
                f"TLS with Kafka at {self.servers} failed; check --ssl-cafile and --ssl-certfile: {cause}"
            )
        if hung_up and "SASL" in self.security.protocol:
            # kafka-python drops an answer that arrives together with the hang-up, as a refusal often does.
            return SlotstreamError(
                f"Kafka at {self.servers} hung up during the login; check the user name or password, "
                f"that it offers --sasl-mechanism {self.security.sasl_mechanism}, "
                f"and that it speaks {self.security.protocol}"
            )
        return SlotstreamError(
            f"no answer from Kafka at {self.servers}; check --bootstrap-servers, that the broker is up, "
            f"and that it speaks {self.security.protocol}" + (f" ({cause})" if cause else "")
        )

    @property
    def _servers(self) -> list[str]:
        return [server.strip() for server in self.servers.split(",")]


class _Failures(logging.Handler):
    """To kafka-python's caller, a wrong password or certificate is a timeout. Only its log says which."""

    def __init__(self) -> None:
        super().__init__()
        self.recent = deque[str](maxlen=50)

    def take(self) -> list[str]:
        taken, self.recent = self.recent, deque(maxlen=self.recent.maxlen)
        return list(taken.copy())  # Another thread may be adding to it.

    def emit(self, record: logging.LogRecord) -> None:
        if "failed" in str(record.msg):
            self.recent.extend(str(arg) for arg in record.args or () if isinstance(arg, Exception))


_failures = _Failures()
_connections = logging.getLogger("kafka.net.manager")
_connections.setLevel(logging.WARNING)
_connections.propagate = False
_connections.addHandler(_failures)
