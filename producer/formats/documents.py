"""JSON objects that hold a whole dataset: Snips', Rasa's older one, CLINC150's, or lists of records."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from producer.formats import flat, marks, names, records
from producer.formats.rasa_lists import Item, RasaLists
from producer.formats.reading import Reading
from producer.formats.source import Content, Fields, Unread
from producer.formats.unmarked import Marks
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.utterance import OUT_OF_SCOPE


def read(value: Any, reading: Reading) -> list[Content] | None:
    """None if it is a single record."""
    match value:
        case {"text": {"0": _}} | {"columns": list(), "data": list()}:
            raise SlotstreamError(
                "this is a data frame by columns; write it with `to_json(orient='records')`"
            )
        case {"text": _} | {"tokens": _} | {"data": dict() | str()}:
            return None
        case {"luis_schema_version": _}:
            raise SlotstreamError("this is a LUIS app; `rasa data convert nlu` makes Rasa YAML of it")
        case {"paragraphs": [{"sentences": _}, *_]}:
            raise SlotstreamError(
                "this is spaCy 2's training JSON; `spacy convert` makes a .spacy file of it"
            )
        case {"rasa_nlu_data": dict()}:
            name, contents = "rasa", _rasa(value["rasa_nlu_data"], reading)
        case {"intents": dict()}:
            name, contents = "snips", _snips(value["intents"], value.get("entities") or {}, reading)
        case dict() if _holds_lists(value, lambda each: isinstance(each, dict) and "data" in each):
            name, contents = "snips", _snips(value, {}, reading)
        case dict() if _holds_lists(value, lambda each: flat.holds(each, str) and len(each) == 2):
            name, contents = "clinc150", _clinc(value, reading)
        case dict() if lists := _lists_of_records(value):
            reading.notes.unread(value.keys() - lists.keys() - {"classes", "version", "schema"})
            return list(_listed(lists, reading))
        case _:
            return None
    reading.notes.formats.add(name)
    try:
        return list(contents)
    except (KeyError, TypeError, AttributeError) as error:
        cause = (
            f"`{error.args[0]}` is missing" if isinstance(error, KeyError) else "a field has the wrong type"
        )
        raise SlotstreamError(f"not a {name} dataset: {cause}") from None


def _holds_lists(value: Fields, fits: Callable[[Any], bool]) -> bool:
    return any(value.values()) and all(
        isinstance(each, list) and all(map(fits, each)) for each in value.values()
    )


def _lists_of_records(value: Fields) -> Fields:
    if any(isinstance(value[key], str) for key in names.among(value, names.TEXTS + names.VAGUE_TEXTS)):
        return {}
    return {key: each for key, each in value.items() if _are_records(each) and not marks.are_marks(each)}


def _are_records(value: Any) -> bool:
    """A chunk of a Snips utterance has a text too, and an `entity` for a label."""
    match value:
        case [[str(), dict()], *_]:
            return True
        case [dict() as first, *_]:
            labels = names.among(first.keys() - {"entity"}, names.INTENTS + names.SLOTS)
            return bool(labels and names.among(first, names.TEXTS + names.TOKENS))
    return False


def _listed(lists: Fields, reading: Reading) -> Iterator[Content]:
    for name, listed in lists.items():
        is_wanted = reading.wants(name) or names.split_named(name) not in names.SPLITS
        for record in listed:
            yield from records.read(record, reading) if is_wanted else [records.OTHER_SPLIT]


def _clinc(splits: Fields, reading: Reading) -> Iterator[Content]:
    for split, pairs in splits.items():
        is_wanted = reading.wants(split)
        yield from (
            {"text": text, "intent": OUT_OF_SCOPE if intent == "oos" else intent}
            if is_wanted
            else records.OTHER_SPLIT
            for text, intent in pairs
        )


def _snips(intents: Fields, entities: Fields, reading: Reading) -> Iterator[Content]:
    """An entity's values go to each slot that it fills."""
    slots = defaultdict[str, set[str]](set)
    for name, intent in intents.items():
        for utterance in (intent.get("utterances") if isinstance(intent, dict) else intent) or ():
            (content,) = records.converted(
                records.DIALECTS["snips"], "snips", utterance | {"intent": name}, reading
            )
            for chunk in utterance["data"] if isinstance(content, dict) else ():
                slots[chunk.get("entity")].add(chunk.get("slot_name") or chunk.get("entity"))
            yield content
    for name, entity in entities.items():
        for entry in entity.get("data") or ():
            synonyms = entry.get("synonyms") or None
            if synonyms and entity.get("use_synonyms") is False:
                reading.notes.unread([f"{name}.synonyms"])
                synonyms = None
            for slot in sorted(slots.get(name) or [name]):
                yield {"slot": slot, "value": entry["value"], "synonyms": synonyms}


def _rasa(data: Fields, reading: Reading) -> Iterator[Content]:
    lists = RasaLists(reading)
    for example in data.get("common_examples") or ():
        (content,) = records.converted(flat.read, "rasa", example, reading)
        if isinstance(content, dict) and (content.get("spans") or not example.get("entities")):
            lists.observe(content := content | {"spans": Marks(content.get("spans") or ())})
        yield content
    for each in data.get("entity_synonyms") or ():
        for synonym in each["synonyms"]:
            lists.add("", Item("synonym", each["value"], synonym))
    for each in data.get("regex_features") or ():
        lists.add("", Item("regex", each["name"], each["pattern"]))
    for each in data.get("lookup_tables") or ():
        if isinstance(each["elements"], str):
            yield Unread(
                BadEvent("bad_field", "a lookup table names a file; list its values in `elements`"), each
            )
        else:
            for element in each["elements"]:
                lists.add("", Item("lookup", each["name"], str(element)))
    yield from lists.entries("")
