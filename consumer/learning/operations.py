"""Carry out what a command has asked of the learner."""

from functools import partial

from consumer.learning.learner import Learner
from consumer.store import requests
from consumer.store.database import Store
from consumer.store.requests import Answer, Request
from consumer.store.selection import Selection
from slotstream.errors import SlotstreamError


def answer_requests(store: Store, learner: Learner) -> None:
    requests.answer_all(store, partial(_carry_out, learner))


def _carry_out(learner: Learner, request: Request) -> Answer:
    answer: Answer = {}
    match request["do"]:
        case "rollback":
            learner.roll_back(request["version"])
        case "resume":
            answer["resumed"] = learner.resume()
        case "retrain":
            learner.ask_for_retrain()
        case "forget":
            answer = learner.forget(Selection(**request["selection"]))
        case "retry":
            answer["outcomes"] = learner.retry_rejections().outcomes
        case other:
            raise SlotstreamError(f"the running daemon cannot do {other!r}; restart it to upgrade it")
    return answer | {"version": learner.model.version if learner.model else None, "held": learner.is_paused}
