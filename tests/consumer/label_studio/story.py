"""What is labelled in the real Label Studio, and the events that must come of it."""

from pathlib import Path

from slotstream.events import Event
from slotstream.utterance import Utterance, digest
from tests.support.helpers import marked

RECORDED = Path(__file__).with_name("recorded.jsonl")
NEW = marked("🚕 what's the weather in [Bergen](city) please, overmorrow", "get_weather")
MENDED = marked("🚕 what's the weather in [Bergen](city) please, [overmorrow](day)", "get_weather")
AUDITED = marked("remind me to [water the ferns](task)", "set_reminder")
SKIPPED = marked("a table for [two](guests)", "book_table")

_ID, _BY = f"label-studio-{digest(NEW.text).hex()}", "label-studio:1"
_CHOSEN = Event(MENDED, _ID, holdout=False, labeller=_BY, chosen=True)
TOLD = [
    _CHOSEN,
    Event(AUDITED, "a1", holdout=False, labeller=_BY),
    _CHOSEN._replace(utterance=NEW),  # A second annotation of the first task,
    _CHOSEN._replace(utterance=NEW._replace(spans=())),  # which is changed,
    _CHOSEN,  # and deleted.
    Event(Utterance(""), _ID, deleted=True, labeller=_BY),
]
