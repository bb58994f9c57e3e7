"""Label Studio's tasks, and the rows of its JSON-MIN and CSV exports."""

from collections import defaultdict
from collections.abc import Sequence

from producer.formats import carried, flat, marks, names
from producer.formats.reading import Reading
from producer.formats.source import Content, Fields
from producer.formats.unmarked import NOT_ANNOTATED, Blank, Marks
from slotstream.errors import BadEvent


def read(record: Fields, reading: Reading) -> Sequence[Content]:
    if not isinstance(record.get("data"), dict):
        record = (
            record["task"] | {"annotations": [record]} if "result" in record else _as_task(record, reading)
        )
    data, notes = carried.taken_from(record["data"])
    done = record.get("annotations") or record.get("completions") or []
    done = [each for each in done if not (each.get("was_cancelled") or each.get("skipped"))]
    trusted = [each for each in done if each.get("ground_truth")] or done
    readings = [_annotation(data, each["result"], reading) for each in trusted]
    if any(each != readings[0] for each in readings):
        raise BadEvent("bad_field", "its annotations disagree; mark one as the ground truth")
    return [carried.restore(each, notes) for each in readings[0]] if readings else [NOT_ANNOTATED]


def _as_task(row: Fields, reading: Reading) -> Fields:
    """Such a row has the task's data and each control's results side by side."""
    data = {
        key: value for key, value in row.items() if not (flat.is_empty(value) or names.is_bookkeeping(key))
    }
    if broken := [key for key, value in data.items() if isinstance(value, str) and value.startswith('[{"')]:
        raise BadEvent("bad_label", f"its `{broken[0]}` begins like a list of spans, and is not JSON")
    results = []
    for key in names.among(data, names.INTENTS):
        if isinstance(data[key], str | dict):
            choice = data.pop(key)
            results.append(
                {"from_name": key, "value": choice if isinstance(choice, dict) else {"choices": [choice]}}
            )
    for key in [key for key, value in data.items() if marks.are_marks(value)]:
        results += [{"from_name": key, "value": value} for value in data.pop(key)]
    if results or row.get("annotation_id"):
        text, (others, _) = _text_key(data, results), carried.taken_from(data)
        reading.notes.unread(key for key in others if key != text)  # They may be a control's results.
        return {"data": data, "annotations": [{"result": results}]}
    return {"data": data}


def _annotation(data: Fields, results: list[Fields], reading: Reading) -> list[Fields]:
    regions, choices, unread, lacks_some = [], defaultdict[str, list[str]](list), [], False
    values = [result.get("value", {}) for result in results]
    labelled = {_place(value) for value in values if _has_labels(value)}
    for result, value in zip(results, values, strict=True):
        control = result.get("from_name") or result.get("type", "")
        chosen = value.get("choices") or ["/".join(path) for path in value.get("taxonomy") or ()]
        is_bare_region = "start" in value and _place(value) not in labelled
        if _has_labels(value):
            regions.append(value)
        elif is_bare_region and value.get("taxonomy") and "startOffset" not in value:
            regions.append(value | {"labels": chosen})
        elif "start" not in value and value.keys() & {"choices", "taxonomy"}:
            choices[control] += chosen
        else:
            unread.append(control)
            lacks_some |= is_bare_region  # As one in HTML is, whose offsets are not into the text.
    text = data[_text_key(data, results)]
    controls = list(choices) if len(choices) == 1 else names.among(choices, names.INTENTS)
    is_one_text = isinstance(text, str) or len(text) == 1  # A whole dialogue's intent is no single turn's.
    intent = flat.one_intent(choices.pop(controls[0])) if controls and is_one_text else None
    reading.notes.unread([*unread, *choices])
    texts = [text] if isinstance(text, str) else [turn["text"] for turn in text]
    groups = [regions] if isinstance(text, str) else _by_turn(regions, len(text))
    # Often only one speaker's turns are annotated.
    none = None if lacks_some else Marks() if is_one_text else Blank()
    return [
        {"text": each, "spans": _spans(each, own, reading) or none, "intent": intent, "partial": lacks_some}
        for each, own in zip(texts, groups, strict=True)
    ]


def _has_labels(value: Fields) -> bool:
    return "start" in value and bool(value.get("labels") or value.get("paragraphlabels"))


def _place(value: Fields) -> tuple[object, ...]:
    return tuple(map(value.get, ("start", "end", "startOffset", "endOffset")))


def _spans(text: str, regions: list[Fields], reading: Reading) -> Marks:
    return Marks(sorted(marks.located(text, regions, reading), key=lambda span: (span["start"], span["end"])))


def _by_turn(regions: list[Fields], count: int) -> list[list[Fields]]:
    turns: list[list[Fields]] = [[] for _ in range(count)]
    for region in regions:
        if not 0 <= int(region["start"]) == int(region["end"]) < count:
            raise BadEvent("span_range", "a span does not lie within one paragraph")
        offsets = {"start": region["startOffset"], "end": region["endOffset"]}
        turns[int(region["start"])].append(region | offsets | {"labels": region["paragraphlabels"]})
    return turns


def _text_key(data: Fields, results: list[Fields]) -> str:
    """A result names the tag that showed the text, which need not be the text's name in `data`."""
    keys = [key for key, value in data.items() if isinstance(value, str) or flat.holds(value, dict)]
    values = [each.get("value", {}) for each in results]
    if quoted := next((value["text"] for value in values if "start" in value and value.get("text")), None):
        keys = [key for key in keys if str(quoted) in str(data[key])] or keys
    shown = [each["to_name"] for each in results if each.get("to_name") in keys]
    if (
        found := shown
        or names.among(keys, names.TEXTS + names.VAGUE_TEXTS)
        or (keys if len(keys) == 1 else [])
    ):
        return str(found[0])
    raise BadEvent("bad_field", "cannot tell which field of its data is the text; name that one `text`")
