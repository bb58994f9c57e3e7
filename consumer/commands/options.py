"""Options for how a model learns and is served."""

from typing import Any

import click

from policy.settings import POLICY_NAMES, Settings
from slotstream.cli.options import Decorator, setting, together, token
from slotstream.taggers import TAGGERS, Recipe

model: Decorator[Any] = together(
    setting(
        "--tagger", type=click.Choice(list(TAGGERS)), help=f"[default: the folder's own, or {Recipe.tagger}]"
    ),
    setting(
        "--encoder",
        metavar="NAME",
        help=f"A Hugging Face hub name or a folder.  [default: the folder's own, or {Recipe.encoder}]",
    ),
    setting(
        "--encoder-layers",
        type=click.IntRange(1, 48),
        help=f"Its lowest layers to use.  [default: the folder's own, or {Recipe.encoder_layers}]",
    ),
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


def policy_settings(name: str, **chosen: Any) -> Settings:
    try:
        return Settings.named(name, **chosen)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
