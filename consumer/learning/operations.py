"""Carry out what a command has asked of the learner."""

from functools import partial

from consumer.learning.learner import Learner
from consumer.sources.unwrapping import Unwrapper
from consumer.store import history, rejections, requests, suspects
from consumer.store.database import Store
from consumer.store.readings import next_offset
from consumer.store.receipt import Outcome
from consumer.store.requests import Answer, Request
from consumer.store.selection import Selection
from slotstream.errors import SlotstreamError
from slotstream.events import decode_row

_PUBLISHING = ("fix", "unpin", "rename", "undo_rename", "accept", "settle_entries")
_FIXES = "fix"
"""The source of the revisions that `slotstream fix` makes."""


def answer_requests(store: Store, learner: Learner, unwrapper: Unwrapper | None = None) -> None:
    """A daemon gives its source's `unwrapper`, which may know a schema registry."""
    requests.answer_all(store, partial(_carry_out, store, learner, unwrapper or Unwrapper()))


def _carry_out(store: Store, learner: Learner, unwrapper: Unwrapper, request: Request) -> Answer:
    if learner.is_paused and request["do"] in _PUBLISHING:
        raise SlotstreamError(f"{store.state} is held by a rollback; run `slotstream resume` first")
    answer: Answer = {}
    match request["do"]:
        case "rollback":
            learner.roll_back(request["version"])
        case "resume":
            answer["resumed"] = learner.resume()
        case "retrain":
            learner.ask_for_retrain()
            answer["last_decision"] = history.newest(store)
        case "forget":
            answer = learner.curator.forget(Selection(**request["selection"]))._asdict()
            answer["scrubbed"] = learner.scrubber.scrub()
        case "fix":
            answer = _fix(store, learner, request["events"])
        case "unpin":
            answer["removed"] = learner.curator.unpin(request["texts"])
        case "rename":
            learner.curator.rename(request["kind"], request["old"], request["new"])
        case "undo_rename":
            answer["retraining"] = learner.curator.undo_rename(request["place"])
            answer["last_decision"] = history.newest(store)
        case "accept":
            found = suspects.read(store, suspects.waiting(Selection(**request["selection"]).revisions()))
            answer["accepted"], answer["converted"] = learner.curator.accept(
                list(found), convert=request["convert"]
            )
            answer["last_decision"] = history.newest(store)
        case "discard":
            answer["discarded"] = learner.curator.discard(Selection(**request["selection"]))
            learner.scrubber.scrub()
        case "settle_entries":
            answer["entries"] = learner.curator.settle_entries(request["numbers"], accept=request["accept"])
            learner.scrubber.scrub()
        case "report":
            pass
        case "retry":
            rejections.unwrap(store, unwrapper.payload)
            answer["outcomes"] = learner.curator.retry_rejections().outcomes
        case other:
            raise SlotstreamError(f"the running daemon cannot do {other!r}; restart it to upgrade it")
    return answer | {"version": learner.model.version if learner.model else None, "held": learner.is_paused}


def _fix(store: Store, learner: Learner, events: list[str]) -> Answer:
    numbered = enumerate(events, max(1, next_offset(store, _FIXES)))
    receipt = learner.curator.store(decode_row(_FIXES, offset, event.encode()) for offset, event in numbered)
    if learner.has_work:
        learner.update()
    rejected = receipt.outcomes[Outcome.REJECTED]
    return {
        "pinned": len(events) - rejected,
        "rejected": rejected,
        "reason": str(receipt.rejected[0][1]) if rejected else None,
    }
