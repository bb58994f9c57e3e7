"""How commands show a stored revision."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from slotstream.utterance import Utterance

if TYPE_CHECKING:
    from consumer.store.revisions import Revision


def as_markup(utterance: Utterance) -> str:
    from producer.formats.markup import briefly

    intent = f"  → {utterance.intent}" if utterance.intent else ""
    unknown = (
        "  (slots not given)" * (utterance.spans is None) + "  (other slots unknown)" * utterance.partial
    )
    asked = f"  (expects {', '.join(utterance.expects)})" * bool(utterance.expects)
    return briefly(utterance) + intent + unknown + asked


def describe(revision: "Revision") -> dict[str, Any]:
    utterance = revision.utterance
    return {
        "id": revision.id,
        "text": utterance.text,
        "spans": utterance.spans_as_dicts(),
        "partial": utterance.partial,
        "intent": utterance.intent,
        "expects": list(utterance.expects),
        "labeller": revision.labeller,
        "pin": revision.is_pinned,
        "source": revision.source,
        "offset": revision.offset,
        "updated_at": iso_time(revision.updated_at),
        "stored_at": iso_time(revision.stored_at),
    }


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
