"""Answers in the shape of Rasa's `POST /model/parse`."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from slotstream.utterance import OUT_OF_SCOPE, PredictedSpan, Prediction, RankedIntent

RANKED_INTENTS, FALLBACK_BELOW = 10, 0.3  # Both as in Rasa's default pipeline.
_FALLBACK = RankedIntent("nlu_fallback", FALLBACK_BELOW)
_PAYLOAD = re.compile(r"/([^\s{@]+)(?:@(0?\.\d+|[01](?:\.0*)?))?\s*(\{.*\})?", re.DOTALL)

Fields = dict[str, Any]


def answer(prediction: Prediction, slots: Iterable[str], roles: Collection[str] | None = None) -> Fields:
    """`slots` are all that the model knows. They show which names hold a role, unless `roles` says."""
    ranking = prediction.intent_ranking or []
    if _falls_back(prediction):
        ranking = [_FALLBACK, *ranking]
    known = frozenset(slots)
    entities = [_entity(span, known, roles) for span in prediction.spans]
    return _whole(prediction.text, ranking, entities)


def answer_to_payload(text: str) -> Fields | None:
    """A button sends `/inform{"city": "Oslo"}`. Rasa leaves even that to an NLU server."""
    if not (found := _PAYLOAD.fullmatch(text.strip())):
        return None
    intent, confidence, given = found.groups()
    try:
        values = from_json(given or "{}", allow_inf_nan=False)
        json.dumps(values, allow_nan=False)  # A number such as 1e999 could not be sent back.
    except ValueError:
        return None
    place = {"start": text.find("{"), "end": len(text.rstrip())}
    entities = [
        {"entity": name, "value": each, **place}
        for name, value in values.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    return _whole(text, [RankedIntent(intent, float(confidence or 1))], entities)


def token_in(body: bytearray) -> str | None:
    with suppress(ValueError):
        if isinstance(fields := from_json(body), dict) and type(token := fields.get("token")) in (str, int):
            return str(token)  # YAML reads a token of digits as a number.
    return None


def _whole(text: str, ranking: list[RankedIntent], entities: list[Fields]) -> Fields:
    intents = [{"name": each.intent, "confidence": each.confidence} for each in ranking]
    best = intents[0] if intents else {"name": None, "confidence": 0.0}
    return {"text": text, "intent": best, "entities": entities, "intent_ranking": intents}


def _falls_back(prediction: Prediction) -> bool:
    """A bot that was taught the intent `out_of_scope` has its own rule for it."""
    if prediction.intent_confidence is not None and prediction.intent_confidence < FALLBACK_BELOW:
        return True
    return prediction.out_of_scope and prediction.intent != OUT_OF_SCOPE


def _entity(span: PredictedSpan, slots: frozenset[str], roles: Collection[str] | None) -> Fields:
    name, _, group = span.label.rpartition("#")
    if not (name and group and name in _stems(slots, "#")):
        name, group = span.label, ""
    entity, _, role = name.rpartition(".")
    if not (entity and role and (entity in _with_roles(slots) if roles is None else role in roles)):
        entity, role = name, ""
    return {
        "entity": entity,
        "start": span.start,
        "end": span.end,
        "value": span.value if span.canonical is None else span.canonical,
        "confidence_entity": span.confidence,
        "extractor": "slotstream",
        **({"role": role} if role else {}),
        **({"group": group} if group else {}),
    }


@lru_cache(maxsize=8)
def _with_roles(slots: frozenset[str]) -> frozenset[str]:
    grouped = _stems(slots, "#")
    return _stems(frozenset(s if (stem := s.rpartition("#")[0]) not in grouped else stem for s in slots), ".")


@lru_cache(maxsize=8)
def _stems(slots: frozenset[str], separator: str) -> frozenset[str]:
    """The entities that come in more than one kind, which is all that roles and groups are for.

    So a lone `order.id` is a plain name. So is `fromloc.city_name`, if `city_name` is itself a slot.
    """
    endings: dict[str, set[str]] = {}
    for slot in slots:
        stem, _, ending = slot.rpartition(separator)
        if stem and ending:
            endings.setdefault(stem, set()).add(ending)
    return frozenset(
        stem for stem, kinds in endings.items() if stem in slots or (len(kinds) > 1 and not kinds & slots)
    )
