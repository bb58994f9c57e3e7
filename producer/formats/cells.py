"""Lists and objects within a sheet's cells, as JSON, Python or NumPy writes them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.-]++"""
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*+\]")
_NO_LITERAL = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
_OF_TEXTS = re.compile(r"""\[\s*['"{]""")


class Converted(str):
    """A workbook's cell that became a date or a time, and so is no longer as it was typed."""


def value_in(cell: str) -> Any:
    """The cell itself if it holds neither."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # Python warns of a backslash that escapes nothing.
    with suppress(*_NO_LITERAL), warnings.catch_warnings(action="ignore"):
        if _FLAT_LIST.fullmatch(cell):  # NumPy writes no commas, and Python would join its strings.
            return list(map(_item, re.findall(_ITEM, cell)))
        return json.loads(json.dumps(ast.literal_eval(cell)))  # Tuples become lists.
    return cell


def text_in(cell: str) -> Any:
    """A text may begin with a bracket, so only a list of quoted tokens or of paragraphs is taken apart."""
    return found if _OF_TEXTS.match(cell) and isinstance(found := value_in(cell), list) else cell


def _item(item: str) -> Any:
    if item[0] in "'\"":
        return ast.literal_eval(item) if "\\" in item else item[1:-1]
    return int(item) if item.isdecimal() else item
