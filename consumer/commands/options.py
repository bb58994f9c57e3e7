"""Options for how a model learns and is served."""

import os
from dataclasses import fields
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from policy.settings import POLICY_NAMES, Settings
from producer.options import Dataset
from slotstream.cli.options import Decorator, secret, setting, together
from slotstream.cli.output import good_events
from slotstream.taggers import Recipe
from slotstream.taggers.recipe import DEFAULTS, Choice
from slotstream.utterance import Utterance

_tagger = partial(setting, section="The tagger (a state folder keeps these)")
_technique = partial(setting, section="Techniques of a full training (kept too)")
_deciding = partial(setting, section="Learning and deciding (kept too)")
_batching = partial(setting, section="Batches")
_http = partial(setting, section="HTTP")


def _switch(name: str, meaning: str) -> Decorator:
    return _technique(f"--{name}/--no-{name}", default=None, help=meaning)


def _needing_ray(_: click.Context, __: click.Parameter, address: str | None) -> str | None:
    if address and not find_spec("ray"):
        raise click.BadParameter("install slotstream with the `ray` extra first")
    return address


model: Decorator = together(
    _tagger(
        "--tagger",
        type=click.Choice(list(DEFAULTS)),
        metavar="NAME",
        help=f"From fastest to slowest: linear, rnn or transformer.  [default: {Recipe.tagger}]",
    ),
    _tagger(
        "--preset",
        type=click.Choice(["default", "best"]),
        help="The tagger's own settings, or the most accurate `transformer`. Other flags change them.",
    ),
    _tagger(
        "--encoder",
        metavar="NAME",
        help=f"A Hugging Face hub name or a folder.  [default: {Recipe.encoder}]",
    ),
    _tagger(
        "--encoder-layers",
        type=click.IntRange(1, 48),
        help=f"Its lowest layers to use.  [default: {Recipe.encoder_layers} for rnn, all for transformer]",
    ),
    _tagger(
        "--epochs", type=click.IntRange(1, 1000), help="Of a full training.  [default: by the data's size]"
    ),
    _tagger(
        "--learning-rate",
        type=click.FloatRange(0, 1, min_open=True),
        help="At its peak.  [default: by the tagger and the encoder's width]",
    ),
    _switch("cosine", "Warm the learning rate up, then let it decay."),
    _switch("layer-rates", "Let the encoder's lower layers learn more slowly."),
    _technique(
        "--pretrain-epochs", type=click.IntRange(0, 1000), help="Of guessing masked words, before the labels."
    ),
    _technique(
        "--pretrain-text",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="More text to pretrain on, one utterance a line.",
    ),
    _technique(
        "--folds", type=click.IntRange(1, 20), help="Train an ensemble, with one network for each fold."
    ),
    _switch("keep-best", "Validate on a slice of the training data, and keep the best weights."),
    _switch("attention-pooling", "Read the intent from a learned mix of all tokens."),
)
cluster: Decorator = setting(
    "--ray-address",
    metavar="ADDRESS",
    callback=_needing_ray,
    help="Train on this Ray cluster: ray://HOST:10001, or HOST:6379 from one of its nodes.",
)
holdout: Decorator = together(
    _deciding(
        "--reservoir",
        type=click.IntRange(0, 20_000),
        help=f"Most texts held out to judge by.  [default: {Settings.reservoir}]",
    ),
    _deciding(
        "--recent",
        type=click.IntRange(0),
        help="Train and judge on only this many of the newest examples; 0 is all.",
    ),
    _deciding(
        "--seed",
        type=click.IntRange(0),
        help=f"Seed of all sampling and training.  [default: {Settings.seed}]",
    ),
)
updates: Decorator = together(
    _deciding(
        "--batch", type=click.IntRange(1, 1000), help=f"Events in a micro-batch.  [default: {Settings.batch}]"
    ),
    _deciding(
        "--rehearsal",
        type=click.FloatRange(0, 100),
        help=f"Old examples replayed for each new one; 0 is one-shot SGD.  [default: {Settings.rehearsal:g}]",
    ),
    _deciding(
        "--growth",
        type=click.FloatRange(1, min_open=True),
        help=f"Retrain when the data has grown by this factor.  [default: {Settings.growth:g}]",
    ),
)
scope: Decorator = _deciding(
    "--out-of-scope-share",
    type=click.FloatRange(0, 0.5),
    help=f"Most in-scope texts to flag as out of scope.  [default: {Settings.out_of_scope_share:g}]",
)
batching: Decorator = together(
    _batching(
        "--batch-wait",
        type=click.FloatRange(0, 3600),
        default=0.5,
        help="Least seconds before a part batch closes. A steady trickle waits up to a minute.",
    ),
    _batching("--max-batch", type=click.IntRange(1, 1000), default=1000, help="Batch size under a backlog."),
)
policy: Decorator = together(
    _deciding(
        "--policy", metavar="NAME", help=f"When to retrain: {POLICY_NAMES}.  [default: {Settings.name}]"
    ),
    _deciding(
        "--epsilon",
        type=click.FloatRange(0, 100),
        help=f"F1 points that may be lost before a retrain.  [default: {Settings.epsilon:g}]",
    ),
)


def _test_examples(_: click.Context, __: click.Parameter, source: str | None) -> list[Utterance] | None:
    if source in (None, "none"):
        return None if source is None else []
    from consumer.store.own_test_set import MAX_TEST_EXAMPLES

    rows = Dataset([str(source)], ["test"], data=os.environ.get("SLOTSTREAM_DATA")).rows()
    examples = [event.utterance for event in good_events(rows, MAX_TEST_EXAMPLES + 1) if not event.deleted]
    if len(examples) > MAX_TEST_EXAMPLES:
        raise click.BadParameter(f"the limit is {MAX_TEST_EXAMPLES} examples; take a sample of {source}")
    return examples


test_set: Decorator = _deciding(
    "--test-set",
    metavar="FILE",
    callback=_test_examples,
    help="Your own examples to judge by too. Their texts are never trained on. `none` drops them.",
)


def http(default_port: int) -> Decorator:
    return together(
        _http("--host", default="127.0.0.1", help="Where to listen. Beyond loopback, give a token."),
        _http("--port", type=click.IntRange(0, 65535), default=default_port, help="0 takes any free port."),
        secret("--token", "The bearer token that clients must send.", section="HTTP"),
        _http("--no-auth", is_flag=True, help="Go without a token: answer anyone who can reach the port."),
        setting("--log-json", is_flag=True, help="Log one JSON object a line."),
    )


def take_choice(chosen: dict[str, Any]) -> Choice:
    """Remove the `model` options from a command's arguments, and return those that were given."""
    given = {name: chosen.pop(name, None) for name in ("preset", *(field.name for field in fields(Recipe)))}
    return {name: value for name, value in given.items() if value not in (None, "")}


def policy_settings(name: str | None, **chosen: Any) -> Settings:
    try:
        return Settings().changed({"name": name, **chosen})
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def policy_choice(name: str | None, **chosen: Any) -> Choice:
    """Checked now, and applied to the folder's own settings once that is open."""
    policy_settings(name, **chosen)
    return {"name": name, **chosen}
