"""A decision is a value with its reason and its evidence. Logs, metrics and history all show this value."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from policy.evidence import Estimate  # NumPy loads too slowly for `status`.


class Kind(StrEnum):
    INCREMENTAL = "incremental"  # After an update: no retrain starts.
    RETRAIN = "retrain"  # After an update: a full retrain starts.
    SWAP = "swap"  # After a retrain: its model is served.
    DISCARD = "discard"  # After a retrain: the old model serves on.
    ROLLBACK = "rollback"  # An earlier checkpoint is served.
    RESUME = "resume"
    FORGET = "forget"
    RENAME = "rename"
    ACCEPT = "accept"


class Reason(StrEnum):
    NO_EVIDENCE = "no_evidence"
    WITHIN_EPSILON = "within_epsilon"
    WITHIN_NOISE = "within_noise"
    RETRAIN_RUNNING = "retrain_running"
    BACKING_OFF = "backing_off"
    NOT_SCHEDULED = "not_scheduled"
    NOT_FINITE = "not_finite"
    CORRECTION = "correction"
    LISTS = "lists"
    LIST_HELD = "list_held"
    ASKED = "asked"
    DAMAGED = "damaged"
    F1_DROP = "f1_drop"
    INTENT_DROP = "intent_drop"
    SUSPECT = "suspect"
    LIVE_F1_DROP = "live_f1_drop"
    GROWTH = "growth"
    SCHEDULE = "schedule"
    REQUESTED = "requested"
    BETTER = "better"
    AS_GOOD = "as_good"
    NO_BETTER = "no_better"
    WORSE = "worse"
    FAILED = "failed"


R = Reason
EXPLANATIONS: dict[tuple[Kind, Reason], str] = {
    (Kind.INCREMENTAL, R.NO_EVIDENCE): "too little is held out to judge by",
    (Kind.INCREMENTAL, R.WITHIN_EPSILON): "the scores are within ε of the reference",
    (Kind.INCREMENTAL, R.WITHIN_NOISE): "a score is down, but within sampling noise",
    (Kind.INCREMENTAL, R.RETRAIN_RUNNING): "a retrain is already running",
    (Kind.INCREMENTAL, R.BACKING_OFF): "it is too soon after the last retrain",
    (Kind.INCREMENTAL, R.NOT_SCHEDULED): "this policy has no retrain due",
    (Kind.INCREMENTAL, R.NOT_FINITE): "the update broke the weights and was undone",
    (Kind.INCREMENTAL, R.CORRECTION): "pins and corrections were brought up to date",
    (Kind.INCREMENTAL, R.LISTS): "the lists were brought up to date",
    (Kind.INCREMENTAL, R.LIST_HELD): "`slotstream lists --held` shows them, and how to settle them",
    (Kind.INCREMENTAL, R.WORSE): "it would do harm",
    (Kind.INCREMENTAL, R.SUSPECT): "its events are suspects",
    (Kind.RETRAIN, R.ASKED): "`retrain` asked for one",
    (Kind.RETRAIN, R.F1_DROP): "F1 fell by more than ε",
    (Kind.RETRAIN, R.INTENT_DROP): "intent accuracy fell by more than ε",
    (Kind.RETRAIN, R.LIVE_F1_DROP): "a live score has stayed down",
    (Kind.RETRAIN, R.GROWTH): "the data has grown a lot",
    (Kind.RETRAIN, R.SCHEDULE): "this policy has a retrain due",
    (Kind.RETRAIN, R.REQUESTED): "examples or labels are gone, or a setting of the training changed",
    (Kind.SWAP, R.BETTER): "the retrained model is clearly better",
    (Kind.SWAP, R.AS_GOOD): "the retrained model is about as good",
    (Kind.SWAP, R.NO_EVIDENCE): "too little is held out to compare by",
    (Kind.SWAP, R.REQUESTED): "this training was asked for",
    (Kind.SWAP, R.SCHEDULE): "this policy serves every retrain",
    (Kind.DISCARD, R.NO_BETTER): "the retrained model is no better, and the newest labels are in doubt",
    (Kind.DISCARD, R.WORSE): "the retrained model is worse",
    (Kind.DISCARD, R.FAILED): "the retrain failed",
    (Kind.ROLLBACK, R.REQUESTED): "this version is held until `resume`",
    (Kind.ROLLBACK, R.DAMAGED): "fell back from the served checkpoint",
    (Kind.RESUME, R.REQUESTED): "learning goes on from the held version",
    (Kind.FORGET, R.REQUESTED): "`forget` removed examples or rejections",
    (Kind.RENAME, R.REQUESTED): "a label has a new name",
    (Kind.ACCEPT, R.REQUESTED): "suspects were accepted",
    (Kind.ACCEPT, R.AS_GOOD): "suspects were cleared, since the model has come to agree",
}
"""Every pair that can occur."""


@dataclass(frozen=True)
class Decision:
    kind: Kind
    reason: Reason
    publish: bool
    """Serve the model that was judged."""
    move_anchor: bool = False
    """Guard later models by this one."""
    rewind: bool = False
    """Go on learning from the served model."""
    harmed: str | None = None
    """The score, if what was learned since the served version did clear harm to one."""
    f1: "Estimate | None" = None
    reference_f1: float | None = None
    anchor_f1: float | None = None
    live_f1: float | None = None
    intent_accuracy: float | None = None
    reference_intent_accuracy: float | None = None
    live_intent_accuracy: float | None = None
    test_f1: float | None = None
    test_intent_accuracy: float | None = None
    detail: str | None = None
