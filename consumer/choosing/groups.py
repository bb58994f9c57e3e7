"""Find texts that are like each other and like nothing that was learned: perhaps a new intent."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from consumer.choosing.known import Known
from consumer.choosing.wording import Words
from slotstream.utterance import Prediction

_LEAST_TEXTS, _MOST_GROUPS, _MOST_NAMING = 8, 10, 3
_MOSTLY = 0.6
_RARE_SHARE = 0.001  # Of the stored texts.


class Group(NamedTuple):
    words: list[str]
    """New words that its texts share, the commonest first."""
    members: list[int]


def find_groups(guesses: Sequence[Prediction], texts: Sequence[Words], known: Known) -> list[Group]:
    """The largest first. Each gathers round a word that is new, and whose texts are mostly strange."""
    strange, having = set[int](), defaultdict[str, list[int]](list)
    rare = max(1, _RARE_SHARE * known.sampled)
    for number, (guess, words) in enumerate(zip(guesses, texts, strict=True)):
        if guess.out_of_scope or (guess.intent_confidence or 1) < 0.5:
            strange.add(number)
        for word in dict.fromkeys(words):
            if known.phrases[word] <= rare:
                having[word].append(number)
    telling = {
        word: members
        for word, numbers in having.items()
        if len(members := strange.intersection(numbers)) >= max(_LEAST_TEXTS, _MOSTLY * len(numbers))
    }
    groups: list[Group] = []
    while telling and len(groups) < _MOST_GROUPS:
        members = max(telling.values(), key=len)
        shares = Counter({word: len(members & others) for word, others in telling.items()})
        alike = [word for word, count in shares.most_common() if 2 * count >= len(telling[word])]
        members = members.union(*(telling[word] for word in alike))
        groups.append(Group(alike[:_MOST_NAMING], sorted(members)))
        left = ((word, others - members) for word, others in telling.items())
        telling = {word: others for word, others in left if len(others) >= _LEAST_TEXTS}
    return groups
