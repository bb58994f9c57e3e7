"""Compare events with the served model before they are stored, and say which are suspects."""

from collections import Counter
from collections.abc import Iterable, Sequence

from consumer.learning.checks import SLOT, WELL_KNOWN, Checker, bearing_on, stored_kind
from consumer.learning.familiarity import Familiarity
from consumer.learning.incoming import Incoming, incoming
from consumer.learning.scored import Judge, ScoredModel
from consumer.learning.second_opinion import SecondOpinion
from consumer.store import revisions, suspects
from consumer.store.conventions import in_words
from consumer.store.database import Store
from consumer.store.examples import Examples
from consumer.store.records import DISPUTES, TOTALS
from consumer.store.renames import Renames
from consumer.store.revisions import merged
from consumer.store.suspects import Doubt, Place, Ruling, Suspect
from policy.screening import CORRECTION, LEAST_EVENTS, Check, Run, Screen, Topic
from policy.settings import Settings
from slotstream.events import Row
from slotstream.scoring import correct_slots, differences
from slotstream.utterance import Prediction, Query, Utterance

GUARD = Topic("guard")
_VERSIONS_A_CALIBRATION, _SMALL_RESERVOIR = 8, 100
_YOUNG_FOR_EVENTS = 1000
_USUALLY_WORSE = 0.4  # The share of true corrections that the second opinion is against.
_RARE_SHARE = 0.03  # Of an intent's examples.
_MOST_REVIEWED, _AGREED_SHARE = 100, 0.6


class Screener:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._examples = store, Examples(store, settings.recent)
        self._is_on = settings.holds_out and settings.reservoir > 0
        self._screen = Screen[Incoming](DISPUTES.read(store))
        self._second_opinion = SecondOpinion(store, self._examples)
        self._checker: tuple[int, Checker] | None = None
        self._pairs: dict[tuple[str | None, str | None], int] | None = None
        self._young: dict[str, int] = {}
        """The labels that came with novel texts, each with the screen's count at that time."""

    def screen(
        self, rows: Sequence[Row], served: ScoredModel, reservoir: Judge
    ) -> tuple[Ruling, dict[Query, Prediction]]:
        """Also returns the served model's answers for the new texts, apart from those that were chosen."""
        events, before = incoming(self._store, rows), self._screen.count
        asked = [each.labels.query for each in events if not each.replaced]
        answers = dict(zip(asked, served.tagger.tag(asked, cache=True), strict=True))
        chosen = {each.labels.query for each in events if each.chosen}
        live = {query: answer for query, answer in answers.items() if query not in chosen}
        if not (self._is_on and events):
            return Ruling(), live
        counts = Counter(TOTALS.read(self._store).labels)
        self._observe(events, answers, self._calibrated(served, reservoir, counts), counts)
        self._clear_erased(before)
        self._clear_novel(counts)
        ruling = Ruling()
        for topic, run in self._screen.runs:
            ruling.unproven |= {each.place[1:]: topic for each in self._reach_further(topic, run, events)}
        firm = {topic for topic, run in self._screen.runs if run.is_firm}
        for event, why in self._screen.changes().items():
            if why is None:
                ruling.let_go += [event.place] * (event.number <= before)
            elif event.number <= before:
                ruling.retracted[event.place] = Doubt(why, event.found)
            else:
                ruling.held[event.place[1:]] = Doubt(why, event.found)
                ruling.doubted |= {why.labeller} if why in firm else set()
        return ruling, live

    def blame(self, examples: Iterable[int], served: ScoredModel, *, of_intents: bool) -> Ruling:
        """Of the examples that did harm together, those that contradict the served model in that respect."""
        stored = [each for each in revisions.with_ids(self._store, examples) if not each.is_pinned]
        answers, blamed = served.tagger.tag([each.utterance for each in stored], cache=True), []
        for each, answer in zip(stored, answers, strict=True):
            found = [
                how for how in differences(each.utterance, answer) if (how.kind == "intent") == of_intents
            ]
            if found:
                place = Place(each.key, each.source, each.offset)
                blamed.append(Incoming(place, each.labeller, each.utterance, None, answer.intent, found))
        # The harm is proven. Unless new labels explain it, a slight difference in the texts is no excuse.
        counts = Counter(TOTALS.read(self._store).labels)
        are_usual = 2 * sum(_has_rare_label(each, counts) for each in blamed) < len(blamed)
        if not blamed or Familiarity(self._examples).are_novel(GUARD, blamed, strictly=are_usual):
            return Ruling()
        return Ruling(retracted={each.place: Doubt(GUARD, each.found) for each in blamed})

    def review(self, served: ScoredModel) -> list[Suspect]:
        """The suspects of every dispute that is moot, since the model or a rename now agrees with most."""
        moot, renames = [], Renames(self._store)
        for topic in suspects.topics(self._store):
            sample = [each.revision for each in suspects.sample(self._store, topic, _MOST_REVIEWED)]
            labels = [renames.applied_to(each.sent, each.stored_at) for each in sample]
            if topic.kind == CORRECTION:
                stored = revisions.labels_by_key(self._store, [each.key for each in sample])
                pairs = zip((stored.get(each.key) for each in sample), labels, strict=True)
                agreed = sum(old is not None and merged(old, new) == old for old, new in pairs)
            else:
                label = topic.label and renames.name_now(stored_kind(topic.kind), topic.label)
                found = map(differences, labels, served.tagger.tag(labels))
                agreed = sum(not bearing_on(each, topic.kind, label) for each in found)
            if agreed >= _AGREED_SHARE * len(sample):
                moot += suspects.numbers(self._store, topic)
        return list(suspects.read(self._store, suspects.numbered(moot))) if moot else []

    def save(self) -> None:
        """In the transaction that stores the batch."""
        disputes = [topic for topic, run in self._screen.disputes.items() if run.is_firm]
        if disputes != DISPUTES.read(self._store):
            DISPUTES.write(self._store, disputes)

    def close_empty_disputes(self) -> None:
        waiting = suspects.topics(self._store)
        for topic in [topic for topic in self._screen.disputes if topic not in waiting]:
            del self._screen.disputes[topic]

    def start_again(self) -> None:
        """After labels have changed their names or meanings, or suspects were settled."""
        self.close_empty_disputes()
        self._checker = self._pairs = None
        self._second_opinion.reset()

    def _calibrated(self, served: ScoredModel, reservoir: Judge, counts: Counter[str]) -> Checker:
        is_small = len(reservoir.examples) < _SMALL_RESERVOIR
        if (
            not self._checker
            or is_small
            or not 0 <= served.version - self._checker[0] < _VERSIONS_A_CALIBRATION
        ):
            self._checker = (
                served.version,
                Checker(reservoir.examples.values(), served.answers(reservoir), counts),
            )
        return self._checker[1]

    def _observe(
        self,
        events: Sequence[Incoming],
        answers: dict[Query, Prediction],
        checker: Checker,
        counts: Counter[str],
    ) -> None:
        screen = self._screen
        young = self._young = {
            k: at for k, at in self._young.items() if screen.count - at < _YOUNG_FOR_EVENTS
        }
        opinions = iter(self._second_opinion.tag([each.labels.query for each in events if each.replaced]))
        for event in events:
            labels = event.labels
            if event.replaced:
                checks = _second_thoughts(labels, event.replaced, next(opinions))
            else:
                answer = answers[labels.query]
                event.intent, event.found = answer.intent, differences(labels, answer)
                is_young = bool(young) and not young.keys().isdisjoint(labels.labels)
                checks = checker.checks(labels, answer, event.found, is_young=is_young)
            has_rare = bool(event.found) and _has_rare_label(event, counts)
            screen.observe(event, event.labeller, checks, may_be_news=has_rare or bool(event.replaced))
            event.number = screen.count

    def _clear_erased(self, before: int) -> None:
        """A dispute may rest on events that have since been forgotten or deleted.

        A few such do not end it, or a stream could hide a run by deleting an event now and then.
        """
        for topic, run in self._screen.runs:
            earlier = (each for each in run.fresh if each.number <= before)
            erased = [each for each in earlier if not suspects.is_kept(self._store, each.place)]
            if 2 * len(erased) > len(run.fresh):
                self._screen.clear(topic, run, erased)

    def _clear_novel(self, counts: Counter[str]) -> None:
        """The largest first: it has the most evidence, and the new labels that it clears explain others."""
        familiarity, screen = Familiarity(self._examples), self._screen
        for topic, run in sorted(screen.runs, key=lambda each: -len(each[1].fresh)):
            if topic.kind == CORRECTION:
                screen.confirm(run)
                continue
            if not run.is_familiar:
                new = {label for label in self._young if counts[label] < WELL_KNOWN}
                screen.clear(
                    topic, run, [each for each in run.fresh if not new.isdisjoint(each.labels.labels)]
                )
            if len(run.fresh) < LEAST_EVENTS:
                continue
            if _may_be_novel(run.fresh, counts) and familiarity.are_novel(
                topic, run.fresh, strictly=run.is_familiar
            ):
                among = Counter(label for each in run.fresh for label in each.labels.labels)
                self._young |= {label: screen.count for label, n in among.items() if n > counts[label] / 4}
                screen.clear(topic, run, run.fresh)
            else:
                screen.confirm(run)

    def _reach_further(self, topic: Topic, run: Run[Incoming], events: Sequence[Incoming]) -> list[Incoming]:
        """A dispute also bears on the events in its midst that gave no evidence.

        Corrections join it, and so do spans that the model cannot confirm. Where neither the model nor the
        event has the disputed slots, both may have missed them, and learning that would make the model miss
        more. Those events are returned.
        """
        is_open, unproven = self._screen.disputes.get(topic) is run, []
        for each in events if topic.kind in (SLOT, CORRECTION) else ():
            is_within = each.number >= run.began and (is_open or each.number <= run.reached)
            if not is_within or topic.labeller not in (None, each.labeller) or self._screen.is_held(each):
                continue
            if topic.kind == CORRECTION:
                joins = each.replaced is not None
            elif each.replaced or (spans := each.labels.spans) is None:
                continue
            else:
                missed = sum(how.kind == "missed" for how in each.found)
                joins = topic.label is None and 0 < missed == len(spans)
                if not (each.labels.partial or any(topic.label in (None, span.label) for span in spans)):
                    unproven += [each] * self._may_have(each.labels.intent, topic.label)
            if joins:
                self._screen.join(topic, run, each, each.number)
        return unproven if is_open or run.is_firm else []

    def _may_have(self, intent: str | None, slot: str | None) -> bool:
        if self._pairs is None:
            self._pairs = {
                labels: len(texts) for labels, texts in Familiarity(self._examples).trusted.items()
            }
        return self._pairs.get((intent, slot), 0) > _RARE_SHARE * self._pairs.get((intent, None), 0)


def _may_be_novel(events: Sequence[Incoming], counts: Counter[str]) -> bool:
    """Chosen texts were picked for being unlike the stored ones, so only a new label shows a new domain."""
    return 2 * sum(each.chosen and not _has_rare_label(each, counts) for each in events) <= len(events)


def _has_rare_label(event: Incoming, counts: Counter[str]) -> bool:
    return any(counts[label] < WELL_KNOWN for label in event.labels.labels)


def _second_thoughts(new: Utterance, old: Utterance, opinion: Prediction) -> list[Check]:
    """Having fewer labels counts for nothing, since a weak model finds few and would favour having none."""
    gained = _confirmed(new, opinion) - _confirmed(old, opinion)
    is_worse = gained < 0 or (not gained and len(differences(new, opinion)) > len(differences(old, opinion)))
    return [(CORRECTION, None, is_worse, _USUALLY_WORSE)] if is_worse or gained else []


def _confirmed(labels: Utterance, opinion: Prediction) -> int:
    return len(correct_slots(labels, opinion)) + (labels.intent == opinion.intent)


def summary(ruling: Ruling) -> str:
    doubts = [*ruling.held.values(), *ruling.retracted.values()]
    counts = Counter(each for doubt in doubts for each in dict.fromkeys(doubt.differences))
    ((commonest, count),) = counts.most_common(1)
    return f"{in_words(commonest)} in {count} of them"
