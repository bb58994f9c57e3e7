"""The routes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from consumer.metrics import Metrics
from consumer.status import Reports
from consumer.web import rasa
from consumer.web.access import Access
from consumer.web.batcher import Batcher, Overloaded
from consumer.web.bodies import ParseRequest, TagRequest, described, parsed, read_body
from slotstream.api import PREDICTIONS
from slotstream.errors import NoModel, SlotstreamError
from slotstream.model import Model
from slotstream.utterance import Prediction

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_RETRY = {"Retry-After": "1"}
_HUNG_UP = 499  # As nginx counts it. Nobody is left to receive it.


class Service:
    """What the daemon or a replica shows. Its owner keeps the model current."""

    def __init__(self, reports: Reports, problems: Callable[[], list[str]]) -> None:
        self.reports, self.problems, self.metrics = reports, problems, Metrics(reports)
        self.metrics.watch("healthy", "0 while /healthz fails.", lambda: not problems())
        self.model: Model | None = None

    def serve(self, model: Model | None) -> None:
        self.model = model

    def current(self) -> Model:
        if self.model is None:
            raise NoModel("no model has been published and loaded yet")
        return self.model


class TagResponse(BaseModel):
    results: list[Prediction]


class Problem(BaseModel):
    detail: str


def _answers(**descriptions: str) -> dict[int | str, dict[str, Any]]:
    return {code[1:]: {"model": Problem, "description": text} for code, text in descriptions.items()}


def create_app(service: Service, access: Access, batcher: Batcher) -> FastAPI:
    app = FastAPI(
        title="slotstream",
        version=version("slotstream"),
        docs_url=None,  # Both documentation pages load scripts from other hosts.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    async def permitted(request: Request) -> None:
        access.check(request)

    bearer = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # Only to describe it.
    guarded = APIRouter(dependencies=[Depends(permitted), *bearer])

    @app.exception_handler(SlotstreamError)
    async def unavailable(_: Request, error: SlotstreamError) -> Response:
        return JSONResponse({"detail": str(error)}, 503, _RETRY)

    async def counted(answering: Awaitable[tuple[Response, list[Prediction]]]) -> Response:
        started, code, results = time.perf_counter(), 500, list[Prediction]()
        try:
            response, results = await answering
            code = 200
            return response
        except (HTTPException, NoModel) as error:
            code = getattr(error, "status_code", 503)
            raise
        except ClientDisconnect:
            code = _HUNG_UP
            return Response(status_code=code)
        except Overloaded:
            code = 429
            raise HTTPException(code, "too many texts are waiting; try again", _RETRY) from None
        finally:
            service.metrics.count_query(code, results, time.perf_counter() - started)

    async def tagging(request: Request) -> tuple[Response, list[Prediction]]:
        asked = parsed(await read_body(request), TagRequest, '{"texts": ["..."]}')
        results = await asyncio.wrap_future(batcher.submit(asked.queries(), asked.top or 0))
        return Response(PREDICTIONS.dump_json({"results": results}), media_type="application/json"), results

    async def parsing(request: Request, roles: list[str] | None) -> tuple[Response, list[Prediction]]:
        body = await read_body(request)
        access.check(request, request.query_params.get("token"), rasa.token_in(body))
        text = parsed(body, ParseRequest, '{"text": "..."}').text
        if answer := rasa.answer_to_payload(text):
            return JSONResponse(answer), []
        results = await asyncio.wrap_future(batcher.submit([text], rasa.RANKED_INTENTS))
        return JSONResponse(rasa.answer(results[0], service.current().tagger.slot_names(), roles)), results

    refusals = _answers(
        _413="The body is too large", _422="Not this shape, or past a limit", _429="Busy", _503="No model yet"
    )

    @guarded.post(
        "/v1/tag", response_model=TagResponse, responses=refusals, openapi_extra=described(TagRequest)
    )
    async def tag(request: Request) -> Response:
        """Find the slots and intent of each text. Offsets count code points, end exclusive."""
        return await counted(tagging(request))

    @app.post("/model/parse", dependencies=bearer, responses=refusals, openapi_extra=described(ParseRequest))
    async def parse(request: Request) -> Response:
        """Answer as Rasa's NLU server does. The token may also be `token`, in the body or the query."""
        return await counted(parsing(request, None))

    @app.post("/roles/{roles}/model/parse", include_in_schema=False)
    async def parse_with_roles(request: Request, roles: str) -> Response:
        """In the path, since that is all of a request that Rasa's settings can change."""
        return await counted(parsing(request, roles.split(",")))

    @guarded.get("/v1/status")
    def status() -> dict[str, Any]:
        """What `slotstream status --json` prints, and any `problems` that /healthz reports."""
        return service.reports.status() | {"problems": service.problems()}

    @guarded.get("/v1/history")
    def decisions(last: Annotated[int, Query(ge=1, le=2000)] = 100) -> list[dict[str, Any]]:
        """The newest decisions, oldest first."""
        return service.reports.history(last)

    @guarded.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(service.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz", responses=_answers(_503="What keeps the model from being current"))
    async def healthz() -> dict[str, str]:
        """Whether the model is being kept current."""
        if problems := service.problems():
            raise HTTPException(503, "; ".join(problems))
        return {"status": "ok"}

    @app.get("/readyz", responses=_answers(_503="No model yet"))
    async def readyz() -> dict[str, int]:
        """Whether queries can be answered."""
        return {"version": service.current().version}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_POLICY)

    app.include_router(guarded)
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app
