"""`--help` with long lists of options cut into sections."""

from collections import defaultdict
from typing import Any

import click
from click.types import OptionHelpExtra

_MAIN = "Options"


class Option(click.Option):
    """Its range is left to the error that a value outside it gets."""

    def __init__(self, *names: Any, section: str = _MAIN, **details: Any) -> None:
        super().__init__(*names, **details)
        self.section = section

    def make_metavar(self, ctx: click.Context) -> str:
        is_number = isinstance(self.type, click.IntRange | click.FloatRange)
        return "N" if is_number else super().make_metavar(ctx)

    def get_help_extra(self, ctx: click.Context) -> OptionHelpExtra:
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list, {_MAIN: []})
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                sections[getattr(param, "section", _MAIN)].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=28)
