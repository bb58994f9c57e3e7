"""`slotstream backup`."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import click

from consumer.store.database import Store, open_for_reading
from consumer.store.records import LOCATION, NEWEST_VERSION, SERVED
from slotstream.checkpoints import Checkpoints, Pointer, list_files, lists_folder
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
        for file in (*state.glob("encoders/*/*"), *state.glob("unlabelled/*")):
            if ".partial" not in (file.suffix, file.parent.suffix):
                _copy_file(file, folder / file.relative_to(state))
    click.echo(f"Copied {state} to {target}.")


def _copy(store: Store, folder: Path) -> bool:
    """The store as of one moment, with the checkpoints that it names. False if one was pruned too soon."""
    theirs, ours = Checkpoints(store.state), Checkpoints(folder)
    with store.transaction():
        if served := SERVED.read(store):
            for version in reversed(theirs.versions()):
                if version <= NEWEST_VERSION.read(store):
                    _copy_version(theirs.path(version), ours.path(version))
            if not {served.version, served.anchor} <= set(ours.versions()):
                return False
            ours.serve(Pointer(served.version, served.abandoned))
        with store.copied_to(folder) as copy:
            LOCATION.write(copy, None)  # Else a rollback that is tried on the copy would reach the replicas.
    return True


def _copy_version(checkpoint: Path, copy: Path) -> None:
    """With its lists, or else not at all."""
    _copy_file(checkpoint, copy)
    for file in list_files(copy) if copy.exists() else ():
        if not file.exists():
            _copy_file(lists_folder(checkpoint.parent.parent) / file.name, file)
        if not file.exists():
            copy.unlink(missing_ok=True)


def _copy_file(file: Path, copy: Path) -> None:
    """With its time, by which checkpoints are pruned, and without its mode, which may be read-only."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # It was pruned just now.
        about = file.stat()
        shutil.copyfile(file, copy)
        os.utime(copy, ns=(about.st_atime_ns, about.st_mtime_ns))
