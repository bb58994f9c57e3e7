"""A client for a schema registry that speaks Confluent's API."""

import json
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import UUID

import httpx
import msgspec

from slotstream.errors import SlotstreamError

_TIMEOUT_SECONDS = 3
_NO_SUCH = (40401, 40402, 40403)  # Subject, version and schema. Any other 404 is from a wrong address.


class RegistryDown(SlotstreamError):
    """The registry gave no answer about a schema. That says nothing of the event."""


class NotRegistered(SlotstreamError):
    """The registry answered that it has no such schema."""


class Reference(msgspec.Struct):
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None


class _Registered(msgspec.Struct):
    id: int


class _Refusal(msgspec.Struct):
    error_code: int = 0
    message: str = ""


@dataclass(frozen=True)
class Registry:
    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | bool = True

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise SlotstreamError(
                "--schema-registry is shown in logs; give its login as --schema-registry-username "
                "and SLOTSTREAM_SCHEMA_REGISTRY_PASSWORD"
            )
        if not _is_web_address(self.url):
            raise SlotstreamError(f"--schema-registry takes one http:// or https:// address, not {self.url}")

    def schema(self, name: int | UUID | Reference) -> Schema:
        if isinstance(name, Reference):
            path = f"subjects/{quote(name.subject, safe='')}/versions/{name.version}?deleted=true"
        else:
            path = f"schemas/{'guids' if isinstance(name, UUID) else 'ids'}/{name}"
        schema: Schema = self._ask("GET", path, Schema)
        return schema

    def register(self, subject: str, schema: dict[str, Any]) -> int:
        """Returns its id. Registering it again changes nothing."""
        path, body = f"subjects/{quote(subject, safe='')}/versions", {"schema": json.dumps(schema)}
        return int(self._ask("POST", path, _Registered, json=body).id)

    def _ask(self, method: str, path: str, shape: type, **content: Any) -> Any:
        where = f"the schema registry at {self.url}"
        try:
            response = httpx.request(
                method,
                f"{self.url.rstrip('/')}/{path}",
                auth=(self.username, self.password or "") if self.username else None,
                verify=self.tls,
                timeout=_TIMEOUT_SECONDS,
                follow_redirects=True,
                **content,
            )
            if response.is_success:
                return msgspec.json.decode(response.content, type=shape)
        except httpx.HTTPError as error:
            raise RegistryDown(f"no answer from {where}: {error or type(error).__name__}") from error
        except msgspec.DecodeError as error:
            raise RegistryDown(f"{self.url} does not answer as a schema registry does: {error}") from error
        refusal = _refusal_in(response)
        if refusal.error_code in _NO_SUCH:
            raise NotRegistered(f"{where} has no {path.partition('?')[0]}")
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            refusal.message = "check --schema-registry-username, its password and its rights"
        raise RegistryDown(f"{where} answered {response.status_code} to {path}: {refusal.message[:300]}")


def _refusal_in(response: httpx.Response) -> _Refusal:
    try:
        return msgspec.json.decode(response.content, type=_Refusal)
    except msgspec.DecodeError:
        return _Refusal(message=response.reason_phrase)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
