"""Who may ask."""

import hmac
import ipaddress
from dataclasses import dataclass, field

from fastapi import HTTPException, Request

from slotstream.errors import SlotstreamError


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    port: int = 0
    token: str | None = field(default=None, repr=False)
    no_auth: bool = False

    def __post_init__(self) -> None:
        if not (_is_loopback(self.host) or self.token or self.no_auth):
            raise SlotstreamError(
                f"others can reach {self.host!r}: set SLOTSTREAM_TOKEN, or pass --no-auth to go without"
            )

    def check(self, request: Request, *also_offered: str | None) -> None:
        """`also_offered` are the tokens of a protocol that sends them elsewhere than in the header."""
        if self.token:
            scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
            offered = filter(None, [bearer if scheme.lower() == "bearer" else None, *also_offered])
            if not any(hmac.compare_digest(each.encode(), self.token.encode()) for each in offered):
                how = "`Authorization: Bearer <token>`" + ", or `token` in the body" * bool(also_offered)
                raise HTTPException(401, f"send {how}", {"WWW-Authenticate": "Bearer"})
        elif not self.no_auth and not _is_loopback(request.url.hostname):
            # Else any web page could read us, by pointing a name of its own at 127.0.0.1.
            raise HTTPException(
                403, "ask for localhost or 127.0.0.1; behind a proxy, set a token or --no-auth"
            )
