"""Find a command by name, in the packages that are installed beside this one."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_SIBLINGS = ("policy", "consumer", "producer")


def find(target: str) -> Any:
    """Import "module:name". Kafka users often have their own consumer.py on the path, so ours goes first."""
    sys.path.insert(0, str(Path(__file__).parents[2]))
    try:
        for package in _SIBLINGS:
            import_module(package)
    finally:
        del sys.path[0]
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
