"""Training data in a nameless file, so that a retrain holds neither all of it nor the store's log."""

import marshal
import os
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from consumer.store.examples import Fields, to_utterance
from slotstream.utterance import Utterance


class ExampleFile(Sequence[Utterance]):
    """A pickled one takes the file's content with it."""

    def __init__(self, rows: Iterable[Fields], file: BinaryIO) -> None:
        self._descriptor, self._ends, self._content = file.fileno(), array("q", [0]), b""
        for row in rows:
            self._ends.append(self._ends[-1] + file.write(marshal.dumps(row)))
        file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        start, end = self._ends[index], self._ends[index + 1]
        row = self._content[start:end] or os.pread(self._descriptor, end - start, start)
        return to_utterance(*marshal.loads(row))

    def __getstate__(self) -> dict[str, Any]:
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return {"_ends": self._ends, "_content": file.read()}
