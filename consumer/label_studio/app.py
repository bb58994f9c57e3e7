"""The routes that Label Studio asks for."""

import asyncio
import logging
from base64 import b64decode
from contextlib import suppress
from typing import TypeVar

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from consumer.label_studio import interface
from consumer.label_studio.courier import Courier
from consumer.label_studio.guesses import Guesser
from consumer.label_studio.requests import MAX_BODY_BYTES, Predict, Setup, Webhook
from consumer.label_studio.webhooks import Clerk
from consumer.web.access import Access
from slotstream.errors import SlotstreamError

log = logging.getLogger(__name__)

_Shape = TypeVar("_Shape", bound=BaseModel)
_DELIVERY_SECONDS = 15


def create_app(access: Access, guesser: Guesser, clerk: Clerk, courier: Courier) -> FastAPI:
    async def permitted(request: Request) -> None:
        access.check(_with_password_as_token(request))
        if "origin" in request.headers:  # Else any web page could post labels to 127.0.0.1.
            raise HTTPException(403, "this answers Label Studio's server, and no web page")

    app = FastAPI(
        dependencies=[Depends(permitted)],
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        """Label Studio shows nobody the reason, so the log does."""
        log.warning("Answered %s with %d: %s", request.scope["path"], error.status_code, error.detail)
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)

    @app.exception_handler(SlotstreamError)
    async def failed(request: Request, error: SlotstreamError) -> Response:
        code = 422 if isinstance(error, interface.BadInterface) else 503
        return await refused(request, HTTPException(code, str(error)))

    @app.get("/")
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @app.post("/setup")
    async def setup(request: Request) -> dict[str, str]:
        await run_in_threadpool(interface.parse, (await _read(request, Setup)).label_config)
        return {"model_version": await run_in_threadpool(guesser.model_version)}

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        results = await run_in_threadpool(guesser.predictions, await _read(request, Predict))
        return JSONResponse({"results": results})

    @app.post("/webhook")
    async def webhook(request: Request) -> dict[str, str]:
        faults = await run_in_threadpool(clerk.enter, await _read(request, Webhook))
        is_delivered = False
        with suppress(TimeoutError):
            is_delivered = await asyncio.wait_for(asyncio.wrap_future(courier.ask()), _DELIVERY_SECONDS)
        if faults:
            raise HTTPException(422, "; ".join(faults))
        if not is_delivered:
            raise HTTPException(503, "the events are not delivered yet; they wait in the ledger")
        return {"status": "ok"}

    return app


def _with_password_as_token(request: Request) -> Request:
    """Label Studio logs in to a model with HTTP Basic. The user's name may be any."""
    scheme, _, login = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            bearer = b"authorization", b"Bearer " + b64decode(login).partition(b":")[2]
            return Request({**request.scope, "headers": [bearer, *request.headers.raw]})
    return request


async def _read(request: Request, shape: type[_Shape]) -> _Shape:
    """No refusal quotes the body."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes; select fewer tasks")
        return await run_in_threadpool(shape.model_validate_json, body)
    except ClientDisconnect:
        raise HTTPException(400, "the client hung up before its request was whole") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise HTTPException(
            422, f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}"
        ) from None
