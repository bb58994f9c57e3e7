"""Enter in the ledger what Label Studio says has become of an annotation."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from consumer.label_studio import interface
from consumer.label_studio.requests import AnnotatedTask, Annotation, User, Webhook
from consumer.store.ledger import Ledger, Vote
from producer.formats import carried, label_studio, records, unmarked
from producer.formats.reading import Reading
from producer.formats.source import Unread
from slotstream.errors import BadEvent
from slotstream.events import Event, decode, key_of_text
from slotstream.utterance import Query

log = logging.getLogger(__name__)

T = TypeVar("T")
_US = "label-studio"
_IN_BULK = "ANNOTATIONS_CREATED"
_MADE = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", _IN_BULK)
_DELETED = ("ANNOTATION_DELETED", "ANNOTATIONS_DELETED")


class Clerk:
    def __init__(self, ledger: Ledger, keys_of: Callable[[Query], set[str]]) -> None:
        """`keys_of` finds the stored examples with a text, as far as they can be seen from here."""
        self._ledger, self._keys_of = ledger, keys_of

    def enter(self, hook: Webhook) -> list[str]:
        """Returns why any annotation could not be read. What it said before stands."""
        annotations, tasks = _listed(hook.annotation), _listed(hook.task)
        if hook.action == "TASKS_DELETED":
            self._ledger.release(hook.project.name, [task.id for task in hook.tasks])
        elif hook.action in _DELETED and (numbers := [each.id for each in hook.annotations or annotations]):
            self._ledger.withdraw(hook.project.name, numbers)
        elif hook.action in _MADE and len(annotations) == len(tasks) > 0:
            return self._record(hook, annotations, tasks)
        elif hook.action in _MADE + _DELETED:
            log.warning("%s came without its annotation or task; turn on the webhook's payload", hook.action)
        return []

    def _record(self, hook: Webhook, annotations: list[Annotation], tasks: list[AnnotatedTask]) -> list[str]:
        shown = interface.parse(xml) if (xml := hook.project.label_config) else None
        changes, faults = [], []
        for annotation, task in zip(annotations, tasks, strict=True):
            if hook.action == _IN_BULK and annotation.parent_prediction and not annotation.lead_time:
                continue  # A copy of a guess, which nobody has opened.
            changed_at = annotation.updated_at.timestamp() if annotation.updated_at else time.time()
            try:
                votes = [self._vote(event, annotation, task) for event in _events(annotation, task, shown)]
            except BadEvent as error:
                faults.append(f"annotation {annotation.id} of task {task.id} is not learned: {error}")
            else:
                changes.append((annotation.id, changed_at, votes))
        self._ledger.record(hook.project.name, changes)
        return faults

    def _vote(self, event: Event, annotation: Annotation, task: AnnotatedTask) -> Vote:
        """A new example gets an id of ours, so that deleting it can take no other example of its text."""
        was_stored = carried.taken_from(task.data)[1].get("stored", event.id is not None)
        if event.id is None and not was_stored:
            query = event.utterance.query
            ours = event._replace(id=f"{_US}-" + key_of_text(*query).removeprefix("text:"))
            was_stored = bool(keys := self._keys_of(query)) and ours.key not in keys
            event = event if was_stored else ours
        return Vote(event, task.id, bool(annotation.ground_truth), bool(was_stored))


def _events(
    annotation: Annotation, task: AnnotatedTask, shown: interface.Interface | None
) -> Iterator[Event]:
    """None if it was skipped, or says nothing."""
    data, results = task.data, annotation.result or []
    if shown:
        data = {"text": data.get(shown.field), carried.KEY: data.get(carried.KEY)}
        results = [each for each in results if str(each.get("from_name")) not in shown.others]
    record = {"data": data, "annotations": [{"result": results, "was_cancelled": annotation.was_cancelled}]}
    reading = Reading()
    for content in records.converted(label_studio.read, "Label Studio", record, reading):
        if isinstance(content, Unread):
            raise content.error
        # Where the page offers slots, an annotation that marks none says that there are none.
        fields = unmarked.settle(content, reading, is_annotated=bool(shown and shown.slots))
        if isinstance(fields, dict):
            yield decode(records.as_json(fields | {"labeller": _labeller(annotation)}))


def _labeller(annotation: Annotation) -> str:
    """Whoever saved it last. A webhook mostly gives only their number."""
    user = annotation.updated_by or annotation.completed_by
    name = user.email or user.id if isinstance(user, User) else user
    return _US if name is None else f"{_US}:{name}"


def is_ours(labeller: str | None) -> bool:
    return (labeller or "").partition(":")[0] == _US


def _listed(given: T | list[T] | None) -> list[T]:
    return given if isinstance(given, list) else [] if given is None else [given]
