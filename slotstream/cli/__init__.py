"""The `slotstream` command. Each subcommand is imported only when it is asked for."""

import gc
import logging
import os
from typing import Any

import click

from slotstream.caches import ensure_writable_cache
from slotstream.cli.lookup import find
from slotstream.errors import SlotstreamError

COMMANDS = {
    "demo": "consumer.commands.demo:demo",
    "consume": "consumer.commands.consume:consume",
    "produce": "producer.commands:produce",
    "train": "consumer.commands.train:train",
    "query": "slotstream.cli.query:query",
    "tag": "consumer.commands.tag:tag",
    "suggest": "consumer.commands.suggest:suggest",
    "audit": "consumer.commands.audit:audit",
    "label-studio": "consumer.commands.label_studio:label_studio",
    "evaluate": "consumer.commands.evaluate:evaluate",
    "status": "consumer.commands.reports:status",
    "history": "consumer.commands.reports:history",
    "rejections": "consumer.commands.rejections:rejections",
    "suspects": "consumer.commands.suspects:suspects",
    "fix": "consumer.commands.fix:fix",
    "pins": "consumer.commands.fix:pins",
    "labels": "consumer.commands.labels:labels",
    "lists": "consumer.commands.lists:lists",
    "examples": "consumer.commands.examples:examples",
    "retrain": "consumer.commands.operate:retrain",
    "rollback": "consumer.commands.operate:rollback",
    "resume": "consumer.commands.operate:resume",
    "forget": "consumer.commands.forget:forget",
    "backup": "consumer.commands.backup:backup",
    "export": "consumer.commands.export:export",
    "convert": "producer.commands:convert",
    "serve": "consumer.commands.serve:serve",
    "simulate": "consumer.commands.simulate:simulate",
    "retrain-child": "consumer.commands.children:retrain_child",
    "ray-driver": "consumer.commands.children:ray_driver",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on this one.
        except (SlotstreamError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="slotstream")
def main() -> None:
    """Keep a slot-filling model current from a stream of labelled utterances.

    Start with `slotstream demo`. Settings come from flags, then SLOTSTREAM_* variables, then --config.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    ensure_writable_cache()
    gc.set_threshold(50_000)  # A batch makes that many objects, and no cycles.
    # torch would keep 1,024 compiled kernels, at over 200 MB. Far fewer would cost a tenth of the speed.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "512")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "512")
    # kafka-python reports every retry, and its debug lines can hold a password. We report what matters.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
