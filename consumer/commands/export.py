"""`slotstream export`."""

import shutil
from itertools import chain
from pathlib import Path

import click

from consumer.store.database import open_for_browsing
from consumer.store.entry_counts import count_held
from consumer.store.suspect_counts import count_suspects
from producer import options as data
from producer.commands import write_out
from slotstream.checkpoints import Checkpoints, Pointer
from slotstream.cli import options
from slotstream.cli.output import err
from slotstream.files import new_folder


@click.command()
@options.state
@options.option(
    "--model",
    "target",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Write the served model and its lists to a new folder instead. It holds no example.",
)
@data.written_as
@options.config
def export(state: Path, target: Path | None, to: str) -> None:
    """Write out the stored examples, or the served model.

    The examples go to standard output, held-out ones included, each with its labeller and its pin.
    The slots' list values and patterns follow them.
    """
    if target:
        _export_model(state, target)
        return
    from consumer.store import entries, revisions

    with open_for_browsing(state) as store:
        write_out(chain(revisions.as_events(store), entries.as_events(store)), to)
        if count := count_suspects(store).events:
            err.print(f"{count} suspects are left out; `slotstream suspects --json` writes them.")
        if count := count_held(store):
            err.print(f"{count} list entries are held back; `slotstream lists --held --json` writes them.")


def _export_model(state: Path, target: Path) -> None:
    version, checkpoint = Checkpoints(state).read_served()
    with new_folder(target) as folder:
        Checkpoints(folder).save(version, checkpoint)
        Checkpoints(folder).serve(Pointer(version, []))
        if (recipe := checkpoint.snapshot.recipe).encoder:
            shutil.copytree(recipe.encoder_folder(state), recipe.encoder_folder(folder))
    err.print(f"Wrote version {version} to {target}.")
