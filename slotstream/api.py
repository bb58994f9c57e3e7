"""The limits of the HTTP API, and a client for it that keeps within them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import httpx
from pydantic import TypeAdapter

from slotstream.errors import SlotstreamError
from slotstream.events import checked_expects, checked_queries
from slotstream.utterance import Prediction, Query

MAX_TEXTS = 1000
MAX_TOP = 1000
MAX_BODY_BYTES = 1_000_000
PREDICTIONS = TypeAdapter(dict[str, list[Prediction]])


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=120)

    def tag(
        self, texts: Iterable[str | Query], *, expects: Iterable[str] = (), top: int = 0
    ) -> list[Prediction]:
        """As `Model.tag`. A server from before `expects` and `top` answers as if they were not given."""
        if top < 0:
            raise ValueError("`top` cannot be negative")
        given = {"expects": checked_expects(expects), "top": top}
        options = {name: value for name, value in given.items() if value}
        parts = _within_limits(checked_queries(texts), MAX_BODY_BYTES - len(json.dumps(options)) - 20)
        answers = (self._ask("POST", "/v1/tag", json={"texts": part, **options}) for part in parts)
        return [each for answer in answers for each in PREDICTIONS.validate_python(answer)["results"]]

    def status(self) -> Any:
        return self._ask("GET", "/v1/status")

    def _ask(self, method: str, path: str, **content: Any) -> Any:
        try:
            response = self._http.request(method, self._url + path, **content)
            answer = response.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise SlotstreamError(f"no slotstream server answered at {self._url}: {error}") from error
        if not response.is_success:
            raise SlotstreamError(f"{self._url} answered {response.status_code}: {response.text[:300]}")
        return answer


def _within_limits(queries: Iterable[str | Query], most_bytes: int) -> Iterator[list[object]]:
    part: list[object] = []
    size = 0
    for query in queries:
        item = query if isinstance(query, str) else query._asdict()
        cost = len(json.dumps(item)) + 2
        if len(part) == MAX_TEXTS or size + cost > most_bytes:
            yield part
            part, size = [], 0
        part.append(item)
        size += cost
    if part:
        yield part
