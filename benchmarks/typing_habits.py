"""Ways to retype a test text. They share no code with the variants that the taggers train on.

The emoji, the greetings, the thanks and the typo's neighbouring keys are also ones that training lacks.
"""

import random
import re

from slotstream.utterance import Span

KEYBOARD = "qwertyuiop", "asdfghjkl", "zxcvbnm"
NEIGHBOURS = {
    key: row[max(0, n - 1) : n] + row[n + 1 : n + 2] for row in KEYBOARD for n, key in enumerate(row)
}


def edited(example, edits):
    """Each edit is (start, end, new text). What is inserted at a span's edge stays outside it."""
    text, spans = example.text, example.spans or ()
    for start, end, new in sorted(edits, reverse=True):
        text, growth = text[:start] + new + text[end:], len(new) - (end - start)
        spans = [Span(s + growth * (s >= end), e + growth * (e > start), label) for s, e, label in spans]
    return example._replace(text=text, spans=example.spans and tuple(spans))


def around(before=("",), after=("",)):
    def retype(example, chance):
        end = len(example.text)
        return edited(example, [(0, 0, chance.choice(before)), (end, end, chance.choice(after))])

    return retype


def as_a_sentence(example, chance):
    return around(after=(".", "?", "!", "...", "?!"))(
        edited(example, [(0, 1, example.text[0].upper())]), chance
    )


def names_in_capitals(example, chance):
    starts = [
        s + word.start()
        for s, e, _ in example.spans or ()
        for word in re.finditer(r"\b[a-z]", example.text[s:e])
    ]
    return as_a_sentence(edited(example, [(at, at + 1, example.text[at].upper()) for at in starts]), chance)


def all_capitals(example, _):
    return example._replace(text=re.sub("[a-z]", lambda letter: letter[0].upper(), example.text))


def quoted(example, chance):
    start, end, _ = chance.choice([*(example.spans or ()), (0, len(example.text), None)])
    opening, closing = chance.choice(['""', "“”", "„“", "‹›"])
    return edited(example, [(start, start, opening), (end, end, closing)])


def mistyped(example, chance):
    if not (words := list(re.finditer("[a-z]{4,}", example.text))):
        return example
    word = chance.choice(words)
    at = chance.randrange(word.start() + 1, word.end() - 1)
    one, other = example.text[at : at + 2]
    return edited(
        example, [(at, at + 2, chance.choice([other + one, chance.choice(NEIGHBOURS[one]) + other]))]
    )


def plain(example, _):
    """In lower case, without the punctuation that lies outside its spans and between no digits."""
    marks = re.finditer(r"""[.,!?;:"](?!\d)""", example.text)
    loose = [m.span() for m in marks if not any(s <= m.start() < e for s, e, _ in example.spans or ())]
    bare = edited(example, [(start, end, "") for start, end in loose])
    lower = re.sub("[A-Z]", lambda letter: letter[0].lower(), bare.text)
    return bare._replace(text=lower) if lower.strip() else example


HABITS = {
    "A capital and a stop": as_a_sentence,
    "Values in capitals": names_in_capitals,
    "All capitals": all_capitals,
    "Quotes": quoted,
    "Emoji": around(after=(" 😁", " 🙏", " 👍", "! 🎉", " 🤔🤔", " ☕")),
    "A greeting": around(
        before=("Hiya, ", "Howdy! ", "Good day, ", "hello friend, ", "hey hey ", "Hi assistant. ")
    ),
    "Thanks": around(
        after=(", ta!", ", much obliged", ". Thank you kindly!", ", thanks mate", " thanks a ton")
    ),
    "A typo": mistyped,
}


def retyped(examples, habit):
    chance = random.Random(0)
    return [habit(each, chance) for each in examples]
