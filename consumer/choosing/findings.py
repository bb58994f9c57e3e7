"""Set an example against a model that never saw it: where they differ, and the odds that the label is wrong.

The weights are rounded from logistic regressions on training examples that were spoiled on purpose.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from consumer.choosing.habits import Habits
from slotstream.scoring import judged
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance, overlaps

RANKED_INTENTS = 20
_LEAST_CHANCE = 5e-5  # Confidences are rounded.
_WORTH_MENDING = 1.0  # Odds.


class Finding(NamedTuple):
    odds: float
    reason: str
    spans: tuple[Span, ...] = ()
    """They replace those that they overlap."""
    dropped: Span | None = None
    intent: str | None = None


def findings(example: Utterance, guess: Prediction, habits: Habits) -> list[Finding]:
    """The likeliest first."""
    found = [*_of_intent(example, guess, habits), *_of_spans(example, judged(example, guess), habits)]
    return sorted(found, key=lambda each: -each.odds)


def chance_wrong(found: Sequence[Finding]) -> float:
    odds = sum(each.odds for each in found)
    return odds / (1 + odds)


def worth_mending(found: Sequence[Finding]) -> list[Finding]:
    return [*found[:1], *(each for each in found[1:] if each.odds > _WORTH_MENDING)]


def mended(example: Utterance, found: Sequence[Finding]) -> Utterance:
    for _, _, spans, dropped, intent in reversed(found):  # So that the likeliest has the last word.
        if intent:
            example = example._replace(intent=intent)
        else:
            kept = [each for each in example.spans or () if each != dropped and not overlaps(each, spans)]
            example = example.with_spans(kept) if not spans else _with_more(example, kept, spans)
    return example


def _with_more(example: Utterance, kept: list[Span], new: tuple[Span, ...]) -> Utterance:
    """A canonical value belongs to the span that had it, and not to one that begins at the same place."""
    return example._replace(
        spans=tuple(sorted([*kept, *new])), canonicals=example.with_spans(kept).canonicals
    )


def _of_intent(example: Utterance, guess: Prediction, habits: Habits) -> Iterator[Finding]:
    if example.intent is None or guess.intent in (None, example.intent) or not guess.intent_ranking:
        return
    chances = {each.intent: each.confidence for each in guess.intent_ranking}
    given = max(_LEAST_CHANCE, chances.get(example.intent, min(chances.values()) / 2))
    lead = math.log(max(given, *chances.values()) / given)
    oddness = habits.of_intent(example, str(guess.intent)).oddness
    reason = f"the intent may be {guess.intent}, not {example.intent}"
    yield Finding(_odds(-4.2 + 0.55 * lead + 0.4 * oddness), reason, intent=guess.intent)


def _of_spans(example: Utterance, guessed: list[PredictedSpan], habits: Habits) -> Iterator[Finding]:
    def shown(span: Span) -> str:
        return f"“{example.text[span.start : span.end]}”"

    given = example.spans or ()
    sureness = {Span(each.start, each.end, each.label): _log_odds(each.confidence) for each in guessed}
    for span in given:
        if span in sureness:
            continue
        rivals = tuple(each for each in sureness if overlaps(each, [span]))
        sure, (likeliest, oddness) = (
            max(map(sureness.__getitem__, rivals), default=0.0),
            habits.of_span(example, span),
        )
        if not rivals:
            odds = _odds(-3.2 + 0.27 * oddness)
            if likeliest == span.label:
                yield Finding(odds, f"{shown(span)} may be no {span.label}", dropped=span)
            else:
                reason = f"{shown(span)} may be {likeliest}, not {span.label}"
                yield Finding(odds, reason, (span._replace(label=likeliest),))
        elif all(each.label != span.label for each in rivals):
            reason = f"{shown(rivals[0])} may be {rivals[0].label}, not {span.label}"
            yield Finding(_odds(-3.75 + 0.3 * sure + 0.45 * oddness), reason, rivals)
        else:
            # Models often join two spans or split one, and people seldom do.
            is_regrouped = len(rivals) > 1 or sum(overlaps(each, rivals) for each in given) > 1
            reason = f"the {span.label} may be {' and '.join(map(shown, rivals))}, not {shown(span)}"
            yield Finding(_odds(-1.7 + 0.7 * sure - 2.4 * is_regrouped), reason, rivals)
    for span, sure in sureness.items():
        if not overlaps(span, given):
            odds = _odds(-0.55 + 0.35 * sure - 0.3 * habits.of_span(example, span).oddness)
            yield Finding(odds, f"{shown(span)} may be an unmarked {span.label}", (span,))


def _log_odds(chance: float) -> float:
    return math.log(max(chance, _LEAST_CHANCE) / max(1 - chance, _LEAST_CHANCE))


def _odds(logarithm: float) -> float:
    return math.exp(min(logarithm, 30))
