"""Read a request here, not by FastAPI, so that a refusal names the limit and never echoes the body."""

from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Discriminator, Field, StringConstraints, Tag, ValidationError

from slotstream.api import MAX_BODY_BYTES, MAX_TEXTS, MAX_TOP
from slotstream.errors import BadEvent
from slotstream.events import MAX_SLOTS_OF_AN_EVENT, MAX_TEXT_LENGTH, checked_queries
from slotstream.utterance import Query

_Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
_Slots = Annotated[list[str], Field(max_length=MAX_SLOTS_OF_AN_EVENT, fail_fast=True)] | None
_Shape = TypeVar("_Shape", bound=BaseModel)
_STRING, _OBJECT = "string", "object"


class TextWithContext(BaseModel):
    text: _Text
    expects: _Slots = None


_Item = Annotated[
    Annotated[_Text, Tag(_STRING)] | Annotated[TextWithContext, Tag(_OBJECT)],
    Discriminator(lambda item: _OBJECT if isinstance(item, dict) else _STRING),
]


class TagRequest(BaseModel):
    texts: list[_Item] = Field(max_length=MAX_TEXTS, fail_fast=True)
    expects: _Slots = Field(None, description="The slots just asked for, unless a text has its own.")
    top: int | None = Field(None, ge=0, le=MAX_TOP, strict=True, description="How many intents to rank.")

    def queries(self) -> list[str | Query]:
        """Checked now, since a fault would later fail the other requests of its batch."""
        texts = (t if isinstance(t, str) else Query(t.text, tuple(t.expects or ())) for t in self.texts)
        try:
            return checked_queries(texts, self.expects or ())
        except BadEvent as error:
            raise HTTPException(422, f"expects: {error}") from None


class ParseRequest(BaseModel):
    text: _Text


async def read_body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(
                413, f"the body is over the limit of {MAX_BODY_BYTES} bytes; send fewer texts"
            )
    return body


def parsed(body: bytearray, shape: type[_Shape], example: str) -> _Shape:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(str(step) for step in first["loc"] if step not in (_STRING, _OBJECT)) or "the body"
        raise HTTPException(422, f"{where}: {first['msg']}; send {example}") from None


def described(shape: type[BaseModel]) -> dict[str, Any]:
    """For OpenAPI. Its inner shapes are written in place, since nothing would resolve a reference to them."""
    schema = shape.model_json_schema(ref_template="{model}")
    inner = schema.pop("$defs", {})

    def whole(part: Any) -> Any:
        if isinstance(part, dict):
            return whole(inner[part["$ref"]]) if "$ref" in part else {k: whole(v) for k, v in part.items()}
        return list(map(whole, part)) if isinstance(part, list) else part

    return {"requestBody": {"required": True, "content": {"application/json": {"schema": whole(schema)}}}}
