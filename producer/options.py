"""The options of every command that reads or writes a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slotstream.cli.options import Decorator, option, setting, together

if TYPE_CHECKING:
    from producer.readers import Rows


@dataclass(frozen=True)
class Dataset:
    """The sources that a command was given, and how to read them."""

    sources: Sequence[str]
    splits: Sequence[str] = ()
    format: str | None = None
    tag_names: Sequence[str] = ()
    data: str | None = None
    finished: bool = False
    lists: Sequence[tuple[str, str]] = ()
    """Each a slot, and a file of its values."""

    def rows(self, *, restore: bool = False) -> "Rows":
        from producer.readers import read  # Late, to keep `--help` quick.
        from slotstream.events import Event

        rows = read(**asdict(self))
        if restore:
            rows.rows = (
                row._replace(content=row.content._replace(restore=True))
                if isinstance(row.content, Event)
                else row
                for row in rows.rows
            )
        return rows

    def includes(self, path: Path) -> bool:
        files = [*self.sources, *(file for _, file in self.lists)]
        return path.exists() and any(Path(each).exists() and path.samefile(each) for each in files)


def _slots_and_files(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [(slot.strip(), file) for slot, _, file in (each.partition("=") for each in given)]
    if not all(map(all, pairs)):
        raise click.BadParameter("give a slot and a file, as in city=cities.txt")
    return pairs


_lists: Decorator = option(
    "--list",
    "lists",
    metavar="SLOT=FILE",
    multiple=True,
    callback=_slots_and_files,
    help="A slot's values, one to a line. In a .csv or .tsv file, further columns are synonyms.",
)


def dataset(default_splits: str, *, with_lists: bool = False) -> Decorator:
    """Gives the command one argument, `dataset`."""

    def listed(_: click.Context, __: click.Parameter, value: str | None) -> list[str]:
        return [each.strip() for each in value.split(",")] if value else []

    def gathering(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_dataset(**given: Any) -> None:
            chosen = Dataset(**{field.name: given.pop(field.name, ()) for field in fields(Dataset)})
            if not (chosen.sources or chosen.lists):
                raise click.UsageError("give a SOURCE, or --list SLOT=FILE")
            command(chosen, **given)

        return with_dataset

    section = "Reading SOURCE"
    reading = partial(option, section=section)
    return together(
        click.argument(
            "sources", metavar="[SOURCE]..." if with_lists else "SOURCE...", nargs=-1, required=not with_lists
        ),
        *[_lists] * with_lists,
        reading(
            "--split",
            "splits",
            metavar="NAMES",
            default=default_splits,
            callback=listed,
            help="Which to read, where SOURCE has splits.",
        ),
        reading(
            "--format",
            metavar="NAME",
            help="Such as events, prodigy, conll, rasa or csv.  [default: recognised from the content]",
        ),
        reading(
            "--tag-names",
            metavar="NAMES",
            callback=listed,
            help="For labels that are numbers, as in O,B-city,I-city or 2=city,5=date.",
        ),
        reading(
            "--finished",
            is_flag=True,
            help="Every row was annotated for slots, so one that marks none has none.",
        ),
        setting(
            "--data",
            metavar="FOLDER",
            section=section,
            help="Find named datasets here, and download nothing.",
        ),
        gathering,
    )


restore: Decorator = option(
    "--restore",
    is_flag=True,
    help="Bring back what was corrected, deleted or forgotten since the file was written.",
)
written_as: Decorator = option(
    "--to", type=click.Choice(["events", "conll", "rasa"]), default="events", help="The format to write."
)
SOURCES = (
    "SOURCE is a file of events, an annotation tool's export, a workbook or Parquet, perhaps zipped or "
    "gzipped; - for standard input; a Rasa project; a folder of files or splits; or demo, atis, snips, "
    "mit-restaurant, restaurants-8k, massive or clinc150."
)
