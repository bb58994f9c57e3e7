"""Set an event's labels against what a model says of its text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from policy.screening import ANYTHING, USUAL_FOR_A_NEW_LABEL, Check, UsualRates
from slotstream.scoring import Difference, differences, judged
from slotstream.utterance import Prediction, Utterance

INTENT, SLOT, ADDED_SLOT = "intent", "slot", "added slot"
WELL_KNOWN = 30
"""Examples of a label."""
_KINDS = {"intent": INTENT, "slot": SLOT, "edges": SLOT, "extra": SLOT, "missed": ADDED_SLOT}


class Checker:
    """It expects of good events what the model does on held-out examples, and what its confidence admits."""

    def __init__(
        self, held_out: Iterable[Utterance], answers: Sequence[Prediction], counts: Counter[str]
    ) -> None:
        pairs = zip(held_out, answers, strict=True)
        rates = UsualRates(
            each[:3] for truth, answer in pairs for each in _claims(truth, answer, differences(truth, answer))
        )

        @cache
        def usual(kind: str, label: str | None) -> float:
            return rates.of(kind, label, is_new=counts[f"{stored_kind(kind)}:{label}"] < WELL_KNOWN)

        self._usual = usual

    def checks(
        self, labels: Utterance, prediction: Prediction, found: list[Difference], *, is_young: bool
    ) -> list[Check]:
        """`is_young` says that the event is of a domain which the model has only begun to learn."""
        least, usual = USUAL_FOR_A_NEW_LABEL * is_young, self._usual
        return [
            (kind, label, differs, max(usual(kind, label), 1 - confidence, least))
            for kind, label, differs, confidence in _claims(labels, prediction, found)
        ]


def _claims(
    labels: Utterance, prediction: Prediction, found: list[Difference]
) -> Iterator[tuple[str, str | None, bool, float]]:
    """Each kind with its label, whether the event differs there, and the model's confidence."""
    sure = 1.0
    if labels.intent is not None and prediction.intent is not None:
        sure = prediction.intent_confidence or 0
        yield INTENT, prediction.intent, labels.intent != prediction.intent, sure
    if (spans := labels.spans) is not None:
        for span in judged(labels, prediction):
            sure *= span.confidence
            yield (
                SLOT,
                span.label,
                bool(found) and (span.start, span.end, span.label) not in spans,
                span.confidence,
            )
        unpredicted = [each.truth for each in found if each.kind == "missed"]
        for _, _, label in spans:
            yield ADDED_SLOT, label, label in unpredicted, 1
    yield ANYTHING, None, bool(found), sure


def stored_kind(kind: str) -> str:
    return "intent" if kind == INTENT else "slot"


def subject(difference: Difference) -> tuple[str, str | None]:
    """The kind and label of the check that found it."""
    return _KINDS[difference.kind], difference.predicted or difference.truth


def bearing_on(found: list[Difference], kind: str, label: str | None) -> list[Difference]:
    if kind not in _KINDS.values():
        return found
    return [each for each in found if subject(each)[0] == kind and label in (None, subject(each)[1])]
