"""Prodigy's answers. What one of them knows depends on the interface that asked."""

from collections.abc import Iterable, Iterator

from producer.formats import carried, flat, marks
from producer.formats.reading import Reading
from producer.formats.source import Content, Fields, Found
from producer.formats.unmarked import NOT_ANNOTATED
from slotstream.events import Skipped

_YES_OR_NO, _MANUAL = ("ner", "spans"), ("ner_manual", "spans_manual")
_NOT_OF_SLOTS = ("pos", "pos_manual", "dep")
_READ = {"text", "tokens", "label", "accept", "no_missing", "intent", "flagged"}


class _Yes(Fields):
    """To one question about a text, of which there may be several."""


def read(record: Fields, reading: Reading) -> Content:
    record, notes = carried.taken_from(record)
    view = record.get("view_id") or record.get("_view_id") or _likely_view(record)  # A review has both.
    if notes and "answer" not in record:
        return NOT_ANNOTATED
    if notes and view not in ("blocks", "choice"):  # Nobody was shown the guess at the intent.
        record = record | {"accept": None}
    return carried.restore(_answer(record, view, reading), notes)


def _answer(record: Fields, view: str, reading: Reading) -> Content:
    if record.get("answer", "accept") != "accept":
        return Skipped("not accepted")
    if view in _NOT_OF_SLOTS:
        return Skipped("about grammar")
    text, shown = record["text"], record.get("spans") or []
    label = record.get("label") if view in ("classification", "blocks") else None
    intent = record.get("intent") or flat.one_intent(map(str, record.get("accept") or [label] * bool(label)))
    # Elsewhere, spans only highlight what a pattern or a model found.
    has_slots = view in _YES_OR_NO + _MANUAL or (
        view in ("blocks", "relations") and ("tokens" in record or shown)
    )
    reading.notes.unread(
        key
        for key, value in record.items()
        if value and key not in _READ and not (key == "spans" and has_slots)
    )
    if not has_slots:
        return (_Yes if label else dict)(text=text, intent=intent)
    accepted = [span for span in shown if span.get("answer", "accept") == "accept"]
    fields = {"text": text, "spans": marks.located(text, accepted, reading), "intent": intent}
    if record.get("no_missing") or (view not in _YES_OR_NO and accepted == shown):
        return fields
    return _Yes(fields, partial=True) if accepted else {"text": text, "intent": intent}


def _likely_view(record: Fields) -> str:
    """Early versions did not record it. Only the questions that a model chose have scores."""
    if "options" in record or "accept" in record:
        return "blocks" if "tokens" in record else "choice"
    if record.get("label"):
        return "classification"
    scored = (record.get("meta") or {}, *(record.get("spans") or ()))
    return "ner" if any("score" in each for each in scored) else "ner_manual"


def joined(found: Iterable[Found]) -> Iterator[Found]:
    """The answers about one text make one example. Any may come last, so from the first the rows wait."""
    waiting: list[Found] = []
    firsts: dict[str, Fields] = {}
    for number, content in found:
        if isinstance(content, _Yes) and isinstance(content["text"], str):
            first = firsts.setdefault(content["text"], content)
            if first is not content:
                _add(first, content)
                content = Skipped("joined to an earlier answer about their text")
        if firsts:
            waiting.append((number, content))
        else:
            yield number, content
    yield from waiting


def _add(first: Fields, later: Fields) -> None:
    intents = "#".join(str(each["intent"]) for each in (first, later) if each["intent"])
    first["intent"] = flat.one_intent(intents.split("#"))
    if later.get("partial"):
        spans = first.setdefault("spans", [])
        spans += [span for span in later["spans"] if span not in spans]
        first["partial"] = True
