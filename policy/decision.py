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


class Reason(StrEnum):
    NO_EVIDENCE = "no_evidence"
    WITHIN_EPSILON = "within_epsilon"
    WITHIN_NOISE = "within_noise"
    RETRAIN_RUNNING = "retrain_running"
    BACKING_OFF = "backing_off"
    NOT_SCHEDULED = "not_scheduled"
    NOT_FINITE = "not_finite"
    CORRECTION = "correction"
    ASKED = "asked"
    DAMAGED = "damaged"
    F1_DROP = "f1_drop"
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
    (Kind.INCREMENTAL, R.WITHIN_EPSILON): "F1 is within ε of the reference",
    (Kind.INCREMENTAL, R.WITHIN_NOISE): "F1 is down, but within sampling noise",
    (Kind.INCREMENTAL, R.RETRAIN_RUNNING): "a retrain is already running",
    (Kind.INCREMENTAL, R.BACKING_OFF): "it is too soon after the last retrain",
    (Kind.INCREMENTAL, R.NOT_SCHEDULED): "this policy has no retrain due",
    (Kind.INCREMENTAL, R.NOT_FINITE): "the update broke the weights and was undone",
    (Kind.INCREMENTAL, R.CORRECTION): "pins and corrections were brought up to date",
    (Kind.INCREMENTAL, R.WORSE): "learning a correction would cost too much F1",
    (Kind.RETRAIN, R.ASKED): "`retrain` asked for one",
    (Kind.RETRAIN, R.F1_DROP): "F1 fell by more than ε",
    (Kind.RETRAIN, R.LIVE_F1_DROP): "live F1 has stayed down",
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
    suspect_after: int | None = None
    """The examples after this id did clear harm: neither rehearse them nor judge by them."""
    f1: "Estimate | None" = None
    reference_f1: float | None = None
    anchor_f1: float | None = None
    live_f1: float | None = None
    detail: str | None = None
