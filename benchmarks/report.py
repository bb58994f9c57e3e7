"""How the benchmarks print and where they draw."""

import sys
from pathlib import Path

import torch

from slotstream.taggers.rnn import native_dtype
from slotstream.threads import usable_cores

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def print_machine():
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {usable_cores()} cores, {native_dtype()}\n")


def print_table(headers, rows):
    """As Markdown, ready for the docs."""
    for cells in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|")
    print(flush=True)


def note(*facts):
    print(*facts, file=sys.stderr, flush=True)
