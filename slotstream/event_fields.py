"""The types that an event's fields must have in JSON. A null is the same as an absent field."""

from typing import Annotated, Any, NotRequired, Required

from pydantic import Field, OnErrorOmit, StringConstraints, TypeAdapter
from typing_extensions import TypedDict

MAX_NAME_LENGTH = 200
MAX_VALUE_LENGTH = 1000

_Offset = Annotated[float, Field(multiple_of=1, allow_inf_nan=False)]  # Data frames write 7 as 7.0.


_Value = Annotated[str, StringConstraints(max_length=MAX_VALUE_LENGTH)] | int | float


class SpanFields(TypedDict):
    start: _Offset
    end: _Offset
    label: str
    canonical: NotRequired[_Value | None]


_Id = Annotated[str, StringConstraints(min_length=1, max_length=1000)] | int | None
_Labeller = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)] | int | None
_Strings = Annotated[list[str], Field(fail_fast=True)] | None


class _IdentityFields(TypedDict, total=False):
    id: OnErrorOmit[_Id]
    text: OnErrorOmit[str | None]
    tokens: OnErrorOmit[_Strings]
    labeller: OnErrorOmit[_Labeller]


class EventFields(TypedDict, total=False):
    id: _Id
    text: str | None
    tokens: _Strings
    spans: Annotated[list[SpanFields], Field(fail_fast=True)] | None
    tags: _Strings
    intent: str | None
    expects: _Strings
    partial: bool | None
    deleted: bool | None
    holdout: bool | None
    chosen: bool | None
    restore: bool | None
    numbered: bool | None
    labeller: _Labeller
    updated_at: float | str | None
    pin: bool | None
    slot: Any  # Beside a text it means nothing, and may hold anything.


class EntryFields(TypedDict, total=False):
    slot: Required[str]
    value: _Value | None
    synonyms: Annotated[list[_Value], Field(fail_fast=True)] | None
    pattern: Annotated[str, StringConstraints(max_length=MAX_VALUE_LENGTH)] | None


EVENT, IDENTITY = TypeAdapter(EventFields).validator, TypeAdapter(_IdentityFields).validator
ENTRY = TypeAdapter(EntryFields).validator
UNION_ARMS = {"constrained-str", "str", "int", "float"}
"""Steps in the path of an error that name a type, and no field."""
