"""Training data in a nameless file, so that a retrain holds neither all of it nor the store's log."""

import marshal
import os
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from consumer.examples import Fields, to_utterance
from slotstream.utterance import Utterance


class Spill(Sequence[Utterance]):
    def __init__(self, rows: Iterable[Fields], file: BinaryIO) -> None:
        self._descriptor, self._ends = file.fileno(), array("q", [0])
        for row in rows:
            self._ends.append(self._ends[-1] + file.write(marshal.dumps(row)))
        file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        start, end = self._ends[index], self._ends[index + 1]
        return to_utterance(*marshal.loads(os.pread(self._descriptor, end - start, start)))
