"""How the benchmarks print, and where they write and draw."""

import re
import sys
from pathlib import Path

import torch

from slotstream.taggers.neural.layers import native_dtype
from slotstream.threads import usable_cores

DOCS = Path(__file__).parents[1] / "docs"
IMAGES = DOCS / "images"


def print_machine():
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {usable_cores()} cores, {native_dtype()}\n")


def print_table(headers, rows, write_as=None):
    """As Markdown. With `write_as`, it also replaces the table under that comment in the docs."""
    lines = ["| " + " | ".join(map(_cell, cells)) + " |\n" for cells in (headers, *rows)]
    table = lines[0] + "|---" * len(headers) + "|\n" + "".join(lines[1:])
    print(table, flush=True)
    if write_as:
        page, old = _find_table(write_as)
        page.write_text(old.string[: old.start(1)] + table + old.string[old.end(1) :], "utf-8")


def read_table(name):
    """The cells of the table under that comment in the docs, without its head."""
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in _find_table(name)[1][1].splitlines()[2:]
    ]


def _find_table(name):
    pattern = re.compile(rf"<!-- {name} -->\n((?:\|.*\n)*)")
    return next(
        (page, found) for page in DOCS.glob("*.md") if (found := pattern.search(page.read_text("utf-8")))
    )


def note(*facts):
    print(*facts, file=sys.stderr, flush=True)


def _cell(value):
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.{0 if value >= 200 else 1 if abs(value) >= 10 else 2}f}"
