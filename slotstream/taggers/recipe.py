"""Which tagger to build, and how it is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from slotstream.errors import SlotstreamError
from slotstream.utterance import digest

Choice = Mapping[str, Any]
"""The fields of a recipe that the user named, and perhaps a `preset`."""

EDITION = 2
_NOT_FOR_RNN = ("layer_rates", "pretrain_epochs", "pretrain_text")  # Its encoder is frozen.


@dataclass(frozen=True)
class Recipe:
    """The defaults are those of `rnn`. A stored recipe that lacks a field takes it from here."""

    tagger: str = "rnn"
    encoder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face hub name or a folder."""
    encoder_layers: int | None = 3
    """None takes them all."""
    epochs: int | None = None
    """None goes by the amount of data."""
    learning_rate: float | None = None
    cosine: bool = True
    layer_rates: bool = False
    pretrain_epochs: int = 0
    pretrain_text: str | None = None
    """The name of a copy of unlabelled text, in the state folder."""
    folds: int = 1
    keep_best: bool = False
    attention_pooling: bool = False
    edition: int = EDITION
    """Which release's way of reading a text its weights were trained for."""

    @property
    def is_first_edition(self) -> bool:
        """Its weights saw the stops at a text's ends, and each token on its own. It has no prototypes."""
        return self.edition == 1

    @property
    def can_use_gpu(self) -> bool:
        return self.tagger == "transformer"

    def encoder_folder(self, state: Path) -> Path:
        """Two layers have no suffix: released state folders name them so."""
        depth = "" if self.encoder_layers == 2 else f"-{self.encoder_layers or 'all'}"
        return state / "encoders" / (digest(str(self.encoder)).hex()[:16] + depth)

    def unlabelled_file(self, state: Path) -> Path:
        return state / "unlabelled" / f"{self.pretrain_text}.txt"

    @classmethod
    def stored_in(cls, stored: Mapping[str, Any]) -> Self:
        stored = {"edition": 1, **stored}
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})

    def upgraded(self) -> "Recipe":
        """One layer was the first edition's default."""
        had_default = self.is_first_edition and (self.tagger, self.encoder_layers) == ("rnn", 1)
        return replace(
            self,
            edition=EDITION,
            encoder_layers=Recipe.encoder_layers if had_default else self.encoder_layers,
        )

    def changed(self, choice: Choice) -> "Recipe":
        """Another tagger or a preset brings its own settings, but leaves an encoder that the user chose.

        >>> tuned = Recipe(encoder="mine", folds=3).changed({"tagger": "transformer", "epochs": 2})
        >>> tuned.encoder, tuned.encoder_layers, tuned.folds, tuned.epochs
        ('mine', None, 1, 2)
        """
        named = dict(choice)
        preset = named.pop("preset", None)
        tagger = named.pop("tagger", BEST.tagger if preset == "best" else self.tagger)
        if preset == "best" and tagger != BEST.tagger:
            raise SlotstreamError(f"--preset best is a `{BEST.tagger}`; leave out --tagger {tagger}")
        start = BEST if preset == "best" else DEFAULTS[tagger] if preset or tagger != self.tagger else self
        if not start.encoder:  # One settings file may serve several taggers.
            named = {name: value for name, value in named.items() if not name.startswith("encoder")}
        elif self.encoder not in (None, Recipe.encoder):
            named.setdefault("encoder", self.encoder)
        recipe = replace(start, **named)
        for name in {"rnn": _NOT_FOR_RNN, "linear": list(named)}.get(tagger, ()):
            if getattr(recipe, name) != getattr(start, name):
                raise SlotstreamError(f"--{name.replace('_', '-')} does not apply to the `{tagger}` tagger")
        if "pretrain_text" in named and not recipe.pretrain_epochs:
            raise SlotstreamError("--pretrain-text needs --pretrain-epochs")
        return recipe


DEFAULTS = {
    "rnn": Recipe(),
    "linear": Recipe("linear", None, None),
    "transformer": Recipe("transformer", encoder_layers=None, layer_rates=True),
}
BEST = replace(DEFAULTS["transformer"], folds=3)
