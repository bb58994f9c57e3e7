"""The values that every part exchanges. Offsets count Unicode code points, end exclusive."""

import hashlib
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""Where words, or words and their particles, touch, a slot can begin at any character."""
OUT_OF_SCOPE = "out_of_scope"
"""The intent with which users label texts that the assistant is not for."""


class Span(NamedTuple):
    start: int
    end: int
    label: str


class Query(NamedTuple):
    """A text to tag, with the slots that the assistant had just asked for."""

    text: str
    expects: tuple[str, ...] = ()


class Utterance(NamedTuple):
    """A labelled text. `spans` is None when the slots are unknown, and empty when there are none."""

    text: str
    spans: tuple[Span, ...] | None = None
    intent: str | None = None
    partial: bool = False
    """The spans are right, and the other words are unknown."""
    canonicals: tuple[tuple[int, str], ...] = ()
    """For some spans, the start, and the value that the application wants."""
    expects: tuple[str, ...] = ()
    """The slots that the assistant had just asked for, sorted."""

    @property
    def query(self) -> Query:
        return Query(self.text, self.expects)

    def with_spans(self, spans: Iterable[Span] | None) -> "Utterance":
        """A span that stays keeps its canonical value. Partial spans say nothing once there are none."""
        kept = None if spans is None else tuple(spans)
        if kept is None or (self.partial and not kept):
            return Utterance(self.text, None, self.intent, expects=self.expects)
        starts = {span.start for span in kept} if self.canonicals else ()
        canonicals = tuple([each for each in self.canonicals if each[0] in starts])
        return Utterance(self.text, kept, self.intent, self.partial, canonicals, self.expects)

    def spans_as_dicts(self) -> list[dict[str, Any]] | None:
        if self.spans is None:
            return None
        spans = [{"start": start, "end": end, "label": label} for start, end, label in self.spans]
        if not (values := dict(self.canonicals)):
            return spans
        return [
            s | {"canonical": values[at]} if at in values else s
            for s, (at, _, _) in zip(spans, self.spans, strict=True)
        ]

    @property
    def labels(self) -> list[str]:
        """Its distinct slots and its intent, named so that the two kinds cannot clash."""
        labels = [] if self.intent is None else ["intent:" + self.intent]
        for _, _, slot in self.spans or ():
            if (label := "slot:" + slot) not in labels:
                labels.append(label)
        return labels


@dataclass(slots=True)
class PredictedSpan:
    start: int
    end: int
    label: str
    value: str
    confidence: float
    canonical: str | None = None


def overlaps(span: Span | PredictedSpan, ordered: Sequence[Span] | Sequence[PredictedSpan]) -> bool:
    at = bisect_right(ordered, span.start, key=lambda each: each.end)
    return at < len(ordered) and ordered[at].start < span.end


@dataclass(slots=True)
class RankedIntent:
    intent: str
    confidence: float


@dataclass(slots=True)
class Prediction:
    """What a model found in one text. `version` names the checkpoint that answered."""

    text: str
    spans: list[PredictedSpan]
    intent: str | None = None
    intent_confidence: float | None = None
    version: int | None = None
    out_of_scope: bool = False
    familiarity: float | None = None
    """The share of held-out texts that were less like what was learned. A tagger gives only a raw score."""
    intent_ranking: list[RankedIntent] | None = None
    expects: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """By hand, since `asdict` would take longer than the tagging did."""
        return {
            "text": self.text,
            "spans": [
                {
                    "start": s.start,
                    "end": s.end,
                    "label": s.label,
                    "value": s.value,
                    "confidence": s.confidence,
                    "canonical": s.canonical,
                }
                for s in self.spans
            ],
            "intent": self.intent,
            "intent_confidence": self.intent_confidence,
            "version": self.version,
            "out_of_scope": self.out_of_scope,
            "familiarity": self.familiarity,
            "intent_ranking": self.intent_ranking
            and [{"intent": each.intent, "confidence": each.confidence} for each in self.intent_ranking],
            "expects": list(self.expects),
        }


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def short_digest(text: str) -> int:
    return int.from_bytes(digest(text)[:8], signed=True)


def text_key(text: str) -> int:
    """Identify a text whatever its case, spacing or Unicode form.

    >>> text_key("Fly to  OSLO !") == text_key("fly to Oslo!")
    True
    """
    return short_digest("".join(unicodedata.normalize("NFKC", text).casefold().split()))
