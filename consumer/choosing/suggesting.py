"""Choose the texts whose labels would teach the model most."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from consumer.choosing.groups import Group, find_groups
from consumer.choosing.known import Known
from consumer.choosing.pool import Tag, doubt, gather, intent_doubt
from consumer.choosing.wording import NUMBER, NearDuplicates, Words, phrases_of, words_of
from slotstream.utterance import Prediction, Query

_LEAST_POOL, _POOL_FOR_EACH = 20_000, 5
_OF_A_GROUP, _GROUPS_SHARE = 5, 0.2
_RECURRING = 3  # Texts that have a word.
_DECAY = 1.5
_NEARLY_AS_GOOD = 0.98
_UNSURE = 0.2


class Suggestion(NamedTuple):
    guess: Prediction
    reason: str
    chosen: bool
    """False if it was drawn at random, and so stands for the traffic."""


class Suggestions(NamedTuple):
    texts: list[Suggestion]
    groups: list[Group]
    counts: Counter[str]
    """See `Pool`."""


def suggest(
    queries: Iterable[Query], tag: Tag, known: Known, count: int, random_share: float, seed: int = 0
) -> Suggestions:
    """The most useful first, with the random ones spread among them, so that any first part is fair."""
    wanted = round(count * random_share)
    sizes = max(_LEAST_POOL, _POOL_FOR_EACH * count), _POOL_FOR_EACH * count
    pool = gather(queries, tag, known, sizes, seed)
    chooser = _Chooser(pool.doubtful, known)
    # A pool that is too small is still shared out as was asked.
    drawn = chooser.draw(pool.at_random, min(wanted, round(len(chooser.guesses) * random_share)))
    groups = find_groups(chooser.guesses, chooser.words, known)
    chosen: list[Suggestion] = []
    for group in groups:
        room = min(_OF_A_GROUP, int(count * _GROUPS_SHARE) - len(chosen), count - len(drawn) - len(chosen))
        reason = f"perhaps a new intent: {len(group.members)} strange texts have {quoted(group.words)}"
        chosen += [Suggestion(each, reason, True) for each in islice(chooser.best_of(group.members), room)]
    rest = islice(chooser.best_of(range(len(chooser.guesses))), count - len(drawn) - len(chosen))
    chosen += [Suggestion(each, _reason(each, known), True) for each in rest]
    places = [((n + 0.5) / len(part), each) for part in (chosen, drawn) for n, each in enumerate(part)]
    return Suggestions([each for _, each in sorted(places, key=lambda pair: pair[0])], groups, pool.counts)


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)


class _Chooser:
    """A text is worth its own doubt, times that of the texts which share its words and pairs of words.

    Each of those counts for less the more labelled or chosen texts have it, which spreads the choice out.
    """

    def __init__(self, pool: Sequence[Prediction], known: Known) -> None:
        self._known, self._taken = known, NearDuplicates()
        self._labelled = known.phrases.copy()
        distinct = {(each.expects, tuple(words_of(each.text))): each for each in pool}
        self._texts_with = Counter(word for _, words in distinct for word in set(words))
        kept = [(each, words) for (_, words), each in distinct.items() if self._is_wanted(each, words)]
        self.guesses, self.words = [each for each, _ in kept], [words for _, words in kept]
        self._doubts, self._phrases = list(map(doubt, self.guesses)), list(map(phrases_of, self.words))
        totals = defaultdict[Hashable, float](float)
        for own, phrases in zip(self._doubts, self._phrases, strict=True):
            for phrase in phrases:
                totals[phrase] += own
        self._whole_worth = {phrase: total**0.5 for phrase, total in totals.items()}
        self._worth = {phrase: self._worth_now(phrase) for phrase in totals}

    def draw(self, shuffled: Iterable[Prediction], count: int) -> list[Suggestion]:
        worded = ((each, words_of(each.text)) for each in shuffled)
        fresh = (each for each, words in worded if self._is_wanted(each, words) and self._take(each, words))
        reason = "drawn at random, to keep the held-out scores fair"
        return [Suggestion(each, reason, False) for each in islice(fresh, count)]

    def best_of(self, numbers: Iterable[int]) -> Iterator[Prediction]:
        """Gains only fall, so one is worked out again only when it comes to the top."""
        heapq.heapify(heap := [(-self._gain(number), number) for number in numbers])
        while heap:
            _, number = heapq.heappop(heap)
            if heap and (gain := self._gain(number)) < -heap[0][0] * _NEARLY_AS_GOOD:
                heapq.heappush(heap, (-gain, number))
            elif self._take(self.guesses[number], self.words[number]):
                yield self.guesses[number]

    def _gain(self, number: int) -> float:
        """A longer text teaches more, and costs more to label."""
        phrases = self._phrases[number]
        return float(self._doubts[number] * sum(map(self._worth.__getitem__, phrases)) / len(phrases) ** 0.5)

    def _worth_now(self, phrase: Hashable) -> float:
        return float(self._whole_worth.get(phrase, 0) / (1 + self._labelled[phrase]) ** _DECAY)

    def _take(self, guess: Prediction, words: Words) -> bool:
        if self._taken.has(words, guess.expects):
            return False
        self._taken.add(words, guess.expects)
        for phrase in phrases_of(words):
            self._labelled[phrase] += 1
            self._worth[phrase] = self._worth_now(phrase)
        return True

    def _is_wanted(self, guess: Prediction, words: Words) -> bool:
        return bool(words) and not (self._is_junk(guess, words) or self._known.near.has(words, guess.expects))

    def _is_junk(self, guess: Prediction, words: Words) -> bool:
        """A fragment, a stuck key, an address or a code, or words that nobody else uses.

        The answer to a question may be any of those.
        """
        if guess.expects:
            return False
        distinct, text = set(words) - {NUMBER}, guess.text
        if len(distinct) < 2 and not (distinct and NUMBER in words):
            return True
        shared = sum(
            self._known.phrases[word] > 0 or self._texts_with[word] >= _RECURRING for word in distinct
        )
        is_code = text.isascii() and (len(text.split()) == 1 or 3 * sum(map(str.isalpha, text)) < len(text))
        return is_code or 3 * shared < len(distinct) or len(words) > 4 * len(distinct)


def _reason(guess: Prediction, known: Known) -> str:
    reasons = ["like nothing that was learned"] * guess.out_of_scope
    if intent_doubt(guess) > _UNSURE and guess.intent_ranking:
        reasons.append("the intent may be {} or {}".format(*(each.intent for each in guess.intent_ranking)))
    if (span := min(guess.spans, key=lambda each: each.confidence, default=None)) and (
        1 - span.confidence > _UNSURE
    ):
        reasons.append(f"{span.confidence:.0%} sure that “{span.value}” is {span.label}")
    if new := [word for word in dict.fromkeys(words_of(guess.text)) if word not in known.phrases]:
        reasons.append(f"new words: {quoted(new[:3])}")
    return "; ".join(reasons) or "few examples are worded like it"
