"""Answer Label Studio with the served model's guesses."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from consumer.label_studio import interface
from consumer.label_studio.requests import Guess, Predict, Task
from producer import tasks
from producer.formats import carried
from producer.formats.source import Fields
from slotstream.api import Client
from slotstream.errors import BadEvent, NoModel, SlotstreamError
from slotstream.events import checked_queries
from slotstream.model import Model
from slotstream.utterance import Query

log = logging.getLogger(__name__)


class Guesser:
    """Before there is a model, every guess is empty, so that the first labels can be made."""

    def __init__(self, served: Path | Client) -> None:
        self._served, self._loading = served, threading.Lock()
        self._model: Model | None = None
        self._said = set[str]()

    def model_version(self) -> str:
        return _named(self._current()[1])

    def predictions(self, request: Predict) -> list[Fields]:
        """One for each task, in order."""
        shown, (model, version) = interface.parse(request.label_config), self._current()
        guesses = {at: guess for at, task in enumerate(request.tasks) if (guess := _proposed_mend(task))}
        queries = {
            at: query
            for at, task in enumerate(request.tasks)
            if at not in guesses and (query := _query(task, shown.field))
        }
        if model:
            guesses |= zip(queries, map(tasks.as_prediction, model.tag(queries.values())), strict=True)
        answers = [guesses.get(at, {"score": 0.0, "result": []}) for at in range(len(request.tasks))]
        return [
            each | {"model_version": _named(version), "result": self._placed(each["result"], shown)}
            for each in answers
        ]

    def _placed(self, results: list[Fields], shown: interface.Interface) -> list[Fields]:
        placed = []
        for result in results:
            if found := shown.placed(result):
                placed.append(found)
            elif shown.slots if result["type"] == "labels" else shown.intent:
                label = result["value"][result["type"]][0]
                self._warn_once(f"The labelling XML does not offer `{label}`, so that guess is left out")
        return placed

    def _current(self) -> tuple[Model | Client | None, int | None]:
        """If the served version will not load, the last one answers on."""
        if isinstance(self._served, Client):
            version = self._served.status()["version"]
            return None if version is None else self._served, version
        with self._loading:
            try:
                self._model = self._model.latest() if self._model else Model.served_by(self._served).warmed()
            except NoModel:
                self._warn_once("There is no model yet, so there are no guesses")
            except (SlotstreamError, OSError) as error:
                self._warn_once(f"Cannot load the served version: {error}")
            return self._model, self._model.version if self._model else None

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)


def _named(version: int | None) -> str:
    """Label Studio asks again whenever this changes."""
    return f"{tasks.MODEL_NAME}-{version or 0}"


def _query(task: Task, field: str) -> str | Query | None:
    """None for a task that cannot be tagged, which must not fail the others."""
    if isinstance(text := task.data.get(field), str):
        with suppress(BadEvent, TypeError, AttributeError):
            return checked_queries([text], carried.taken_from(task.data)[1].get("expects") or ())[0]
    log.warning("Task %s gets no guess: its `%s` is no text within the limits", task.id, field)
    return None


def _proposed_mend(task: Task) -> Fields | None:
    """The served model has learned a stored example's doubtful labels, and would only repeat them."""
    notes = task.data.get(carried.KEY)
    for guess in task.predictions if isinstance(notes, dict) and notes.get("stored") else ():
        if (
            isinstance(guess, Guess)
            and guess.model_version == tasks.MODEL_NAME
            and isinstance(guess.result, list)
        ):
            return {"score": guess.score, "result": [each for each in guess.result if _is_of_a_label(each)]}
    return None


def _is_of_a_label(result: Fields) -> bool:
    match result:
        case {"type": "labels", "value": {"labels": [str()]}} | {
            "type": "choices",
            "value": {"choices": [str()]},
        }:
            return True
    return False
