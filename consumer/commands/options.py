"""Options for how a model learns and is served."""

from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from policy.settings import POLICY_NAMES, Settings
from slotstream.cli.options import Decorator, setting, together, token
from slotstream.taggers import TAGGERS, Recipe
from slotstream.taggers.recipe import Choice


def _switch(name: str, meaning: str) -> Decorator[Any]:
    return setting(f"--{name}/--no-{name}", default=None, help=meaning)


def _needing_ray(_: click.Context, __: click.Parameter, address: str | None) -> str | None:
    if address and not find_spec("ray"):
        raise click.BadParameter("install slotstream with the `ray` extra first")
    return address


model: Decorator[Any] = together(
    setting(
        "--tagger", type=click.Choice(list(TAGGERS)), help=f"[default: the folder's own, or {Recipe.tagger}]"
    ),
    setting(
        "--preset",
        type=click.Choice(["default", "best"]),
        help="The tagger's own settings, or the most accurate `transformer`. Other flags change them.",
    ),
    setting(
        "--encoder",
        metavar="NAME",
        help=f"A Hugging Face hub name or a folder.  [default: the folder's own, or {Recipe.encoder}]",
    ),
    setting(
        "--encoder-layers",
        type=click.IntRange(1, 48),
        help=f"Its lowest layers to use.  [default: {Recipe.encoder_layers} for rnn, all for transformer]",
    ),
    setting(
        "--epochs", type=click.IntRange(1, 1000), help="Of a full training.  [default: by the data's size]"
    ),
    setting(
        "--learning-rate",
        type=click.FloatRange(0, 1, min_open=True),
        help="At its peak.  [default: by the tagger and the encoder's width]",
    ),
    _switch("cosine", "Warm the learning rate up, then let it decay."),
    _switch("layer-rates", "Let the encoder's lower layers learn more slowly."),
    setting(
        "--pretrain-epochs", type=click.IntRange(0, 1000), help="Of guessing masked words, before the labels."
    ),
    setting(
        "--pretrain-text",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="More text to pretrain on, one utterance a line.",
    ),
    setting("--folds", type=click.IntRange(1, 20), help="Train an ensemble, with one member for each fold."),
    _switch("keep-best", "Validate on a slice of the training data, and keep the best weights."),
    _switch("attention-pooling", "Read the intent from a learned mix of all tokens."),
)
cluster: Decorator[Any] = setting(
    "--ray-address",
    metavar="ADDRESS",
    callback=_needing_ray,
    help="Train on this Ray cluster: ray://HOST:10001, or HOST:6379 from one of its nodes.",
)
holdout: Decorator[Any] = together(
    setting(
        "--reservoir",
        type=click.IntRange(0, 20_000),
        help=f"Most texts held out to judge by.  [default: {Settings.reservoir}]",
    ),
    setting(
        "--recent", type=click.IntRange(1), help="Train and judge on only this many of the newest examples."
    ),
    setting(
        "--seed", type=click.IntRange(0), default=Settings.seed, help="Seed of all sampling and training."
    ),
)
updates: Decorator[Any] = together(
    setting("--batch", type=click.IntRange(1, 1000), default=Settings.batch, help="Events in a micro-batch."),
    setting(
        "--rehearsal",
        type=click.FloatRange(0, 100),
        help=f"Old examples replayed for each new one; 0 is one-shot SGD.  [default: {Settings.rehearsal:g}]",
    ),
    setting(
        "--growth",
        type=click.FloatRange(1, min_open=True),
        default=Settings.growth,
        help="Retrain when the data has grown by this factor.",
    ),
)
policy: Decorator[Any] = together(
    setting("--policy", metavar="NAME", default=Settings.name, help=f"When to retrain: {POLICY_NAMES}."),
    setting(
        "--epsilon",
        type=click.FloatRange(0, 100),
        help=f"F1 points that may be lost before a retrain.  [default: {Settings.epsilon:g}]",
    ),
)


def http(default_port: int) -> Decorator[Any]:
    return together(
        setting("--host", default="127.0.0.1", help="Beyond loopback it needs a token, or --no-auth."),
        setting("--port", type=click.IntRange(0, 65535), default=default_port, help="0 takes any free port."),
        token,
        setting("--no-auth", is_flag=True, help="Answer anyone who can reach the port."),
        setting("--log-json", is_flag=True, help="Log one JSON object a line."),
    )


def take_choice(chosen: dict[str, Any]) -> Choice:
    """Remove the `model` options from a command's arguments, and return those that were given."""
    given = {name: chosen.pop(name) for name in ("preset", *(field.name for field in fields(Recipe)))}
    return {name: value for name, value in given.items() if value not in (None, "")}


def policy_settings(name: str, **chosen: Any) -> Settings:
    try:
        return Settings.named(name, **chosen)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
