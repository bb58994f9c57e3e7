"""The commands that our own child processes run."""

from pathlib import Path

import click

from slotstream.cli import options


@click.command(hidden=True)
@options.state
@options.option("--ray-address")
@click.argument("heartbeat", type=int)
def retrain_child(state: Path, ray_address: str | None, heartbeat: int) -> None:
    from consumer.retrain.process import run_child

    run_child(state, ray_address, heartbeat)


@click.command(hidden=True)
@options.option("--ray-address", required=True)
@click.argument("descriptors", type=int, nargs=3)
def ray_driver(ray_address: str, descriptors: tuple[int, int, int]) -> None:
    from consumer.retrain.ray_driver import run

    run(ray_address, *descriptors)
