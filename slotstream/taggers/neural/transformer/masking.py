"""Further pretraining of an encoder: it guesses hidden pieces of the stream's own text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from slotstream.taggers import Progress
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.layers import own_copy, rows
from slotstream.taggers.neural.schedule import Batch, warmup_cosine
from slotstream.taggers.neural.trainer import Trainer
from slotstream.taggers.neural.transformer.network import NO_KEY, TunedEncoder
from slotstream.utterance import Utterance

_HIDDEN_SHARE = 0.15
_MOST_CANDIDATES = 2048


class Corpus(Sequence[Utterance]):
    """The examples, then the lines of a file."""

    def __init__(self, examples: Sequence[Utterance], file: Path | None) -> None:
        self._examples, self._lines = examples, file.read_bytes().splitlines() if file else []

    def __len__(self) -> int:
        return len(self._examples) + len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        line = index - len(self._examples)
        return self._examples[index] if line < 0 else Utterance(self._lines[line].decode())


def pretrain(
    network: TunedEncoder,
    batches: Iterable[tuple[float, Batch]],
    rate: float,
    random: np.random.Generator,
    progress: Progress,
) -> TunedEncoder:
    """The guessing head is new, since many encoders are published without theirs, and is dropped after."""
    width, table, device = network.body.width, network.pieces.table, network.changes.device
    head = nn.Sequential(nn.Linear(width, table.shape[1]), nn.GELU(), nn.LayerNorm(table.shape[1]))
    network.add_module("guesser", head.to(device))
    trainer = Trainer(network)
    assert isinstance(trainer.network, TunedEncoder)
    network, met = trainer.network, np.zeros(len(table), bool)
    for done, (_, features) in batches:
        layout = network.lay_out(features)
        met[layout.pieces[layout.wanted]] = True
        hidden = random.choice(
            layout.wanted, max(1, round(_HIDDEN_SHARE * len(layout.wanted))), replace=False
        )
        truths, keys = layout.pieces[hidden], network.keys(layout, features)
        # The whole vocabulary would cost more than the encoder does, and the stream uses little of it.
        candidates = np.union1d(truths, random.permutation(np.flatnonzero(met))[:_MOST_CANDIDATES])
        keys[hidden] = NO_KEY
        keys[hidden, 0] = 1 + _disguised(truths, network.pieces.mask, candidates, random)
        trainer.grow(network.room_for_keys(keys))
        with network.arithmetic():
            states = network.encode(keys, layout.windows, hidden)[: len(hidden)]
        scores = (
            network.get_submodule("guesser")(states.float()) @ rows(table, candidates).to(device).float().T
        )
        answers = torch.as_tensor(np.searchsorted(candidates, truths), device=device)
        trainer.descend(functional.cross_entropy(scores, answers), rate * warmup_cosine(done))
        progress(done)
    del network.guesser
    return own_copy(network)  # Without the optimiser.


def _disguised(truths: Ints, mask: int, candidates: Ints, random: np.random.Generator) -> Ints:
    """As BERT was trained: eight in ten are masked, one is swapped for another piece, and one is left."""
    draws = random.random(len(truths))
    return np.where(draws < 0.8, mask, np.where(draws < 0.9, random.choice(candidates, len(truths)), truths))
