"""The JSON records of other tools. Their own ids are dropped: those begin again in every export."""

from collections.abc import Callable, Iterator
from typing import Any

from producer.formats import markup
from producer.formats.source import Fields, Reading
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import Skipped

_ANSWERS = ("accept", "reject", "ignore")
_SPAN_LISTS = ("entities", "ents", "label", "labels")


def within(value: Any) -> Iterator[Any]:
    """Snips, Rasa and CLINC150 put a whole dataset in one object. Anything else is one record."""
    match value:
        case {"text": _} | {"tokens": _}:
            yield value
        case {"rasa_nlu_data": {"common_examples": examples}} if isinstance(examples, list):
            yield from ({"entities": []} | each if isinstance(each, dict) else each for each in examples)
        case {"intents": {**intents}}:
            for name, intent in intents.items():
                if utterances := intent.get("utterances") if isinstance(intent, dict) else intent:
                    yield from within({name: utterances})
        case dict() if any(value.values()) and all(map(_is_snips_list, value.values())):
            yield from (each | {"intent": name} for name, utterances in value.items() for each in utterances)
        case dict() if any(value.values()) and all(map(_is_clinc_list, value.values())):
            for split, pairs in value.items():
                yield from ({"text": text, "intent": name, "clinc_split": split} for text, name in pairs)
        case _:
            yield value


def dialect_of(record: Any, reading: Reading) -> str | None:
    """None for one of our own events, whose other fields mean nothing."""
    if not isinstance(record, dict):
        return None
    if reading.format in DIALECTS:
        return reading.format
    if record.get("answer") in _ANSWERS:
        return "prodigy"
    if "clinc_split" in record:
        return "clinc150"
    if "annot_utt" in record or "sentence_annotation" in record:
        return "massive"
    if _holds(record.get("tokens"), dict):
        return "spacy"
    if record.get("spans") is not None or record.get("deleted") is True:
        return None
    if _holds(record.get("tags"), str) and "tokens" in record:
        return None
    if "tokens" in record or "words" in record:
        return "huggingface" if record.keys() & {"ner_tags", "tags", "labels"} else None
    if "userInput" in record:
        return "restaurants-8k"
    if isinstance(record.get("data"), list):
        return "snips"
    if isinstance(record.get("data"), dict) and record.keys() & {"annotations", "completions", "predictions"}:
        return "label-studio"
    lists = [record[key] for key in (*_SPAN_LISTS, "cats") if isinstance(record.get(key), list)]
    is_ours = not lists or ("intent" in record and all(_holds(each, str) for each in lists))
    return None if is_ours else "doccano"


def _events(record: Fields, _: Reading) -> Fields:
    return record


def _prodigy(record: Fields, reading: Reading) -> Fields | Skipped:
    if record.get("answer", "accept") != "accept":
        return Skipped("not accepted")
    return _doccano(
        record | {"label": None, "entities": record.get("spans") or [], "cats": record.get("accept")}, reading
    )


def _spacy(record: Fields, reading: Reading) -> Fields | Skipped:
    return _doccano(
        record | {"entities": record["spans"]} if isinstance(record.get("spans"), list) else record, reading
    )


def _doccano(record: Fields, _: Reading) -> Fields:
    text = record["text"] if "data" not in record or "text" in record else record["data"]
    lists = [record[key] for key in _SPAN_LISTS if isinstance(record.get(key), list)]
    marks = [each for found in lists for each in found]
    if isinstance(intents := record.get("cats") or [each for each in marks if isinstance(each, str)], dict):
        intents = [name for name, score in intents.items() if score >= 0.5]
    spans = [each for each in marks if not isinstance(each, str)]
    only_intents = not lists or (len(lists) == 1 and marks and not spans)
    return {
        "text": text,
        "spans": None if only_intents else _located(text, spans),
        "intent": record.get("intent") or _one(intents),
    }


def _label_studio(record: Fields, _: Reading) -> Fields | Skipped:
    done = record.get("annotations") or record.get("completions") or []
    done = [each for each in done if not (each.get("was_cancelled") or each.get("skipped"))]
    readings = [
        _annotation(record["data"], each["result"])
        for each in [e for e in done if e.get("ground_truth")] or done
    ]
    if any(reading != readings[0] for reading in readings):
        raise BadEvent("bad_field", "its annotations disagree; mark one as the ground truth")
    return readings[0] if readings else Skipped("not annotated")


def _annotation(data: Fields, results: list[Fields]) -> Fields:
    texts = [value for value in data.values() if isinstance(value, str)]
    name = next((each["to_name"] for each in results if each.get("to_name") in data), "text")
    text = texts[0] if name not in data and len(texts) == 1 else data[name]
    values = [each["value"] for each in results if "value" in each]
    intents = [choice for value in values if "start" not in value for choice in value.get("choices", ())]
    spans = _located(text, [value for value in values if "labels" in value], units_vary=True)
    return {"text": text, "spans": spans, "intent": _one(intents)}


def _huggingface(record: Fields, reading: Reading) -> Fields:
    tags = record[next((key for key in ("ner_tags", "labels") if key in record), "tags")]
    if _holds(tags, int):
        if not reading.tag_names:
            raise SlotstreamError(
                "its tags are numbers; give their names in order, as --tag-names O,B-city,I-city"
            )
        if not 0 <= min(tags) <= max(tags) < len(reading.tag_names):
            raise BadEvent("bad_tag", f"a tag number is outside the {len(reading.tag_names)} of --tag-names")
        tags = [reading.tag_names[tag] for tag in tags]
    tokens = record["words" if "words" in record else "tokens"]
    return {"tokens": tokens, "tags": tags, "intent": record.get("intent")}


def _massive(record: Fields, reading: Reading) -> Fields | Skipped:
    if record.get("partition") and not reading.wants(record["partition"]):
        return Skipped("of another --split")
    marked = record["sentence_annotation" if "sentence_annotation" in record else "annot_utt"]
    return markup.from_massive(marked) | {"intent": record.get("intent")}


def _clinc(record: Fields, reading: Reading) -> Fields | Skipped:
    return record if reading.wants(record["clinc_split"]) else Skipped("of another --split")


def _snips(record: Fields, _: Reading) -> Fields:
    chunks = ((chunk["text"], chunk.get("slot_name") or chunk.get("entity")) for chunk in record["data"])
    return markup.joined(chunks) | {"intent": record.get("intent")}


def _restaurants(record: Fields, _: Reading) -> Fields:
    text = record["userInput"]["text"]
    places = [(each["valueSpan"], each["slot"]) for each in record.get("labels", ())]
    return {
        "text": text,
        "spans": _located(text, [(at.get("startIndex", 0), at["endIndex"], slot) for at, slot in places]),
    }


def _located(text: str, marks: list[Any], *, units_vary: bool = False) -> list[Fields]:
    """Offsets count code points, unless the marks' own texts show that they count UTF-16 units."""
    spans = [span for mark in marks for span in _spans_in(mark)]
    if any(ord(character) > 0xFFFF for character in ("" if text.isascii() else text)):
        owners = [at for at, character in enumerate(text + " ") for _ in range(1 + (ord(character) > 0xFFFF))]
        in_units = [
            (owners[start], owners[end], *rest)
            for start, end, *rest in spans
            if 0 <= start < end < len(owners)
        ]
        if len(in_units) == len(spans) and in_units != spans:
            if units_vary and any(value is None for *_, value in spans):
                raise BadEvent("span_range", "no `text` in a span shows whether offsets count UTF-16 units")
            spans = spans if _fit(text, spans) else in_units
    if not _fit(text, spans):
        raise BadEvent("span_range", "a span's offsets do not hold its own `text`")
    return [
        {"start": start, "end": end, "label": label}
        for start, end, label in sorted({span[:3] for span in spans})
    ]


def _spans_in(mark: Any) -> list[tuple[Any, ...]]:
    """(start, end, label, its text or None)"""
    if not isinstance(mark, dict):
        start, end, label = mark
        mark = {"start": start, "end": end, "label": label}
    start, end = (
        float(mark[f"{edge}_offset"] if f"{edge}_offset" in mark else mark[edge]) for edge in ("start", "end")
    )
    if start % 1 or end % 1:
        raise ValueError
    labels = mark.get("labels") or [markup.with_role(mark) if "entity" in mark else mark["label"]]
    return [(int(start), int(end), label, mark.get("text")) for label in labels]


def _fit(text: str, spans: list[tuple[Any, ...]]) -> bool:
    return all(
        value is None or text[start:end].split() in (value.split(), value.replace("\\n", "\n").split())
        for start, end, _, value in spans
    )


def _one(intents: Any) -> Any:
    """Several are joined as ATIS joins them."""
    return intents if isinstance(intents, str) else "#".join(sorted(intents)) or None


def _holds(items: object, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and isinstance(items[0], kind)


def _is_snips_list(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(each, dict) and "data" in each for each in items)


def _is_clinc_list(items: object) -> bool:
    return isinstance(items, list) and all(_holds(each, str) and len(each) == 2 for each in items)


DIALECTS: dict[str, Callable[[Fields, Reading], Fields | Skipped]] = {
    "events": _events,
    "prodigy": _prodigy,
    "spacy": _spacy,
    "doccano": _doccano,
    "label-studio": _label_studio,
    "huggingface": _huggingface,
    "massive": _massive,
    "clinc150": _clinc,
    "snips": _snips,
    "restaurants-8k": _restaurants,
}
