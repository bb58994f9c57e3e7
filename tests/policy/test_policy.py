from itertools import permutations

import numpy as np
import pytest

from policy import evidence
from policy.decision import EXPLANATIONS
from policy.evidence import INTENTS, SLOTS, Scores
from policy.guard import Comparison
from policy.policy import REFUSALS_BEFORE_REWIND, Policy
from policy.settings import Settings
from policy.state import Due, PolicyState
from policy.triggers import LIVE_PATIENCE

SIZE = 500


def scoring(points, size=SIZE, shift=0):
    """One span an utterance. Two such models make the same mistakes, unless `shift` moves them."""
    right = np.roll(np.arange(size) < round(size * points / 100), shift)
    return np.stack([right, np.ones(size), np.ones(size)], axis=1).astype(np.int64)


def scores(slots, intents=None, **labels):
    return Scores({SLOTS: slots, INTENTS: scoring(0, 0) if intents is None else intents}, labels)


def comparison_of(*tallies):
    return Comparison(*map(scores, tallies))


def settled(name="default", level=90.0, growth=None, **state):
    """A policy just after a full training on 1,000 examples."""
    return Policy(
        Settings.named(name, growth=growth),
        PolicyState(reference=100 if name == "paper" else level, trained_on=1000, trained_at=1000, **state),
    )


def update(policy, candidate, served=90, anchor=90, position=1100, retraining=False, shift=0):
    comparison = comparison_of(scoring(candidate, shift=shift), scoring(served), scoring(anchor))
    decision = policy.after_update(comparison, position, new_batch=True, retraining=retraining)
    assert (decision.kind, decision.reason) in EXPLANATIONS
    return decision


def retrain(policy, candidate, position=1100, served=90):
    comparison = comparison_of(scoring(candidate), scoring(served), scoring(90))
    return policy.after_retrain(comparison, position, trained_at=position, trained_on=position, version=2)


def verdict(decision):
    return decision.kind, decision.reason, decision.publish


def test_without_evidence_every_update_is_published_and_only_growth_retrains():
    policy, few = settled(), comparison_of(scoring(0, 10), scoring(100, 10), scoring(100, 10))
    decision = policy.after_update(few, 1100, new_batch=True, retraining=False)
    assert (*verdict(decision), decision.f1) == ("incremental", "no_evidence", True, None)
    assert policy.after_update(few, 9000, new_batch=True, retraining=False).reason == "growth"


def test_loss_is_measured_from_the_reference_not_from_100():
    assert verdict(update(settled(level=70), 69.6, 70, 70)) == ("incremental", "within_epsilon", True)


def test_a_loss_past_epsilon_is_never_published_but_retrains_only_beyond_noise():
    assert verdict(update(settled(), 87.6)) == ("incremental", "worse", False)
    assert verdict(update(settled(), 80)) == ("retrain", "f1_drop", False)
    assert verdict(update(settled(), 80, retraining=True)) == ("incremental", "retrain_running", False)


def test_small_losses_cannot_add_up():
    policy, served = settled(), 90
    for candidate in np.arange(89.6, 85, -0.4):
        decision = update(policy, candidate, served)
        assert not decision.move_anchor
        served = candidate if decision.publish else served
    assert served == pytest.approx(88, abs=0.41)
    assert served > 87.99


def test_only_a_clear_paired_gain_moves_the_anchor():
    policy = settled()
    assert not update(policy, 92, shift=100).move_anchor
    assert update(policy, 92).move_anchor
    assert policy.state.reference == 92


def test_learning_restarts_after_a_run_of_refusals():
    policy = settled()
    run = [update(policy, 87.6, shift=100) for _ in range(REFUSALS_BEFORE_REWIND)]
    assert [decision.rewind for decision in run] == [False] * (len(run) - 1) + [True]
    assert {decision.harmed for decision in run} == {None}


def judged(policy, candidate, anchor):
    return policy.after_update(Comparison(candidate, anchor, anchor), 1100, new_batch=True, retraining=False)


def test_intents_are_guarded_and_trigger_a_retrain_and_the_refusal_says_so():
    policy = settled(intent_reference=90)
    decision = judged(policy, scores(scoring(90), scoring(80)), scores(scoring(90), scoring(90)))
    assert (*verdict(decision), decision.harmed) == ("retrain", "intent_drop", False, INTENTS)
    assert decision.detail == "intent accuracy would be 10.0 below its best, and ε is 2"


@pytest.mark.parametrize(("points", "publish"), [(15, False), (60, True)])
def test_one_label_cannot_collapse_behind_a_rising_average_but_may_be_noisy(points, publish):
    before, after = scores(scoring(90), city=scoring(70, 40)), scores(scoring(93), city=scoring(points, 40))
    assert judged(settled(), after, before).publish == publish


def test_noise_seldom_shows_clear_harm_however_many_labels_are_tested():
    random = np.random.default_rng(0)

    def noisy():
        return scores(scoring(90), **{f"l{n}": random.permutation(scoring(70, 25)) for n in range(100)})

    def flipped(of):
        labels = {name: tally.copy() for name, tally in of.labels.items()}
        for tally in labels.values():
            tally[:, 0] = np.where(random.random(25) < 0.4, random.random(25) < 0.7, tally[:, 0])
        return Scores(of.overall, labels)

    assert sum(not judged(settled(), flipped(before := noisy()), before).publish for _ in range(50)) <= 2


def test_retrains_cannot_walk_the_anchor_down():
    policy, anchor = settled(), 90
    for _ in range(6):
        candidate = anchor - 1.8
        comparison = comparison_of(scoring(candidate, shift=200), scoring(anchor), scoring(anchor))
        decision = policy.after_retrain(comparison, 9000, trained_at=9000, trained_on=1000, version=2)
        anchor = candidate if decision.publish else anchor
    assert anchor == pytest.approx(88.2)


def test_a_gain_on_one_score_cannot_walk_another_down():
    policy, anchor = settled(), (50, 90)
    for _ in range(6):
        candidate = anchor[0] + 5, anchor[1] - 1.8
        if judged(policy, *(scores(*map(scoring, each)) for each in (candidate, anchor))).move_anchor:
            anchor = candidate
    assert anchor == pytest.approx((55, 88.2))


def test_once_there_has_been_evidence_a_lack_of_it_holds_publishing():
    policy, few = settled(), scores(scoring(100, 10))
    update(policy, 90)
    assert not judged(policy, few, few).publish
    assert (
        policy.after_retrain(Comparison(few, few, few), 1, trained_at=1, trained_on=1, version=2).kind
        == "discard"
    )


def test_growth_counts_from_the_last_retrain():
    policy = settled(growth=3)
    assert (policy.is_overdue(2999), policy.is_overdue(3000)) == (False, True)
    retrain(policy, 90, position=3000)
    assert (policy.is_overdue(8999), policy.is_overdue(9000)) == (False, True)


def test_the_first_retrain_waits_for_more_data_only_while_the_stream_is_busy():
    policy = Policy(Settings(), PolicyState())
    assert policy.is_overdue(30)
    policy.observe_pace(busy=True)
    assert (policy.is_overdue(299), policy.is_overdue(300)) == (False, True)


@pytest.mark.parametrize(("down_for", "kind"), [(0, "swap"), (300, "discard"), (LIVE_PATIENCE, "swap")])
def test_during_a_dip_in_live_f1_a_retrain_must_gain_something(down_for, kind):
    policy = settled(live_down_for=down_for)
    assert retrain(policy, 90).kind == kind


def test_live_f1_must_stay_down():
    policy = settled()
    for level in [50] * 3 + [100] * 5 + [50] * (LIVE_PATIENCE // 100 - 1):
        policy.observe_live(scores(scoring(level, 100)), 100)
        assert update(policy, 90).kind == "incremental"
    policy.observe_live(scores(scoring(50, 100)), 100)
    assert update(policy, 90).reason == "live_f1_drop"


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [(93, ("swap", "better", True)), (90, ("swap", "as_good", True)), (87, ("discard", "worse", False))],
)
def test_a_retrained_model_faces_the_guard(candidate, expected):
    assert verdict(retrain(settled(), candidate)) == expected


def test_a_requested_retrain_skips_the_guard_and_resets_the_reference():
    policy = settled()
    policy.require_retrain()
    assert policy.is_overdue(1000)
    assert verdict(retrain(policy, 60)) == ("swap", "requested", True)
    assert (policy.state.reference, policy.is_overdue(1100)) == (60, False)


@pytest.mark.parametrize("ending", ["failed", "worse", "as_good"])
def test_retrains_that_do_not_help_grow_ever_rarer(ending):
    policy, retrains = settled(), 0
    for position in range(1100, 51_000, 100):
        if update(policy, 60, position=position).kind == "retrain":
            retrains += 1
            if ending == "failed":
                policy.after_failed_retrain(position)
            else:
                retrain(policy, 90 if ending == "as_good" else 50, position)
    assert 3 <= retrains <= 10


def test_the_paper_measures_from_100_and_publishes_everything():
    assert verdict(update(settled("paper"), 95.2)) == ("incremental", "within_epsilon", True)
    assert verdict(update(settled("paper"), 94.8)) == ("retrain", "f1_drop", True)
    policy = settled("paper")
    assert verdict(retrain(policy, 50)) == ("swap", "schedule", True)
    assert verdict(update(policy, 94.8, position=1200)) == ("retrain", "f1_drop", True)


@pytest.mark.parametrize(
    ("name", "expected"), [("always", "RRRRRR"), ("every:3", "..R..R"), ("never", "......")]
)
def test_scheduled_policies_ignore_the_score(name, expected):
    policy = settled(name)
    kinds = [update(policy, 10, position=9000).kind for _ in expected]
    assert "".join("R" if kind == "retrain" else "." for kind in kinds) == expected


@pytest.mark.parametrize("name", ["every:0", "every", "sometimes"])
def test_an_unknown_policy_lists_the_choices(name):
    with pytest.raises(ValueError, match="every:N"):
        Settings.named(name)


@pytest.mark.parametrize("wrong_share", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("size", [60, 300])
def test_the_interval_covers_the_true_score_when_mistakes_cluster(wrong_share, size):
    random = np.random.default_rng(0)
    gold = random.integers(0, 7, 50_000)
    correct = random.binomial(gold, np.where(random.random(len(gold)) < wrong_share, 0.3, 0.995))
    population = np.stack([correct, gold, gold], axis=1)
    truth = 100 * correct.sum() / gold.sum()
    estimates = [evidence.f1(random.choice(population, size)) for _ in range(500)]
    most = 0.99 if wrong_share * size >= 5 else 1  # With hardly a mistake to see, it errs on the wide side.
    assert 0.92 <= np.mean([each.low <= truth <= each.high for each in estimates]) <= most


@pytest.mark.parametrize("order", list(permutations(Due, 2)))
def test_asking_for_a_retrain_never_weakens_one_that_is_due(order):
    policy = settled()
    for due in order:
        policy.require_retrain(due)
    assert verdict(retrain(policy, 60)) == ("swap", "requested", True)
    assert policy.state.clean_from == (2 if Due.FORGETTING in order else 0)
