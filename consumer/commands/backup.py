"""`slotstream backup`."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import click

from consumer.store import FILE, Store, open_for_reading
from slotstream.checkpoints import Checkpoints, Pointer
from slotstream.cli import options
from slotstream.errors import SlotstreamError
from slotstream.files import new_folder

_TRIES = 20


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@options.state
@options.config
def backup(target: Path, state: Path) -> None:
    """Copy a state folder to a new one, even while the daemon runs."""
    with open_for_reading(state) as store, new_folder(target) as folder:
        if not any(_copy(store, folder) for _ in range(_TRIES)):
            raise SlotstreamError(
                f"the served checkpoint of {state} is missing; `slotstream consume` mends that"
            )
        for name in ("encoders", "unlabelled"):
            if (state / name).exists():
                shutil.copytree(state / name, folder / name, ignore=shutil.ignore_patterns("*.partial"))
    click.echo(f"Copied {state} to {target}.")


def _copy(store: Store, folder: Path) -> bool:
    """The store as of one moment, with the checkpoints that it names. False if one was pruned too soon."""
    theirs, ours = Checkpoints(store.state), Checkpoints(folder)
    with store.transaction():
        if served := store.note("served"):
            ours.path(0).parent.mkdir(exist_ok=True)
            for version in reversed(theirs.versions()):
                if version <= (store.note("newest_version") or served["version"]):
                    with suppress(FileNotFoundError):
                        shutil.copy2(theirs.path(version), ours.path(version))
            if not {served["version"], served["anchor"]} <= set(ours.versions()):
                return False
            ours.serve(Pointer(served["version"], served.get("abandoned", [])))
        with closing(sqlite3.connect(folder / FILE)) as copy:
            store.connection.backup(copy)
            with copy:  # Else a rollback that is tried on the copy would reach the real replicas.
                copy.execute("DELETE FROM notes WHERE name = 'location'")
    return True
