"""The limits of the HTTP API, and a client for it that keeps within them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import httpx
from pydantic import TypeAdapter

from slotstream.errors import SlotstreamError
from slotstream.events import check_text
from slotstream.utterance import Prediction

MAX_TEXTS = 1000
MAX_BODY_BYTES = 1_000_000
PREDICTIONS = TypeAdapter(dict[str, list[Prediction]])


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=120)

    def tag(self, texts: Iterable[str]) -> list[Prediction]:
        answers = (self._ask("POST", "/v1/tag", json={"texts": part}) for part in _within_limits(texts))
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


def _within_limits(texts: Iterable[str]) -> Iterator[list[str]]:
    part: list[str] = []
    size = 0
    for text in texts:
        check_text(text)
        cost = len(json.dumps(text)) + 20
        if len(part) == MAX_TEXTS or size + cost > MAX_BODY_BYTES:
            yield part
            part, size = [], 0
        part.append(text)
        size += cost
    if part:
        yield part
