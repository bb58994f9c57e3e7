"""The `transformer` tagger's network: an encoder that learns, under a CRF and an intent head."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from slotstream.taggers import Recipe
from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.encoder.backbone import Backbone
from slotstream.taggers.neural.encoder.pieces import SHARED, Layout, Pieces
from slotstream.taggers.neural.features import BUCKETS, Features
from slotstream.taggers.neural.layers import converted, dropped, rows
from slotstream.taggers.neural.network import Frozen, Network, Shapes

_TOP_OVER_BOTTOM = 5.0
_HEAD_RATE, _TRANSITION_RATE = 1e-2, 3e-2  # They start from nothing, whatever the encoder is.
_SPELLING_GAIN = 4.0
_DROPOUT = 0.1
_HIDDEN_SHARE = 0.1  # Words learned behind a mask, so that context learns to carry new ones.
_ROWS_AT_A_TIME, _LETTERS = 256, 4096
NO_KEY = 0


class TunedEncoder(Network):
    """The table of word pieces is half of a small encoder, and few of its rows are ever met.

    So it stays in its file, and `changes` has a row for each piece that training has met. Hashed spellings
    have rows there too: the shape of every word, and the letters of one that the encoder cannot split.
    """

    say_on_much_data = 1.85
    weight_decay = 0.01
    row_of: torch.Tensor

    def __init__(
        self, pieces: Pieces, backbone: Backbone, recipe: Recipe, dtype: torch.dtype, rate: float
    ) -> None:
        super().__init__(backbone.width, recipe.attention_pooling)
        self.pieces, self.body = pieces, backbone  # Checkpoints name the backbone's weights `body.*`.
        self._layer_rates, self._dtype, self._rate = recipe.layer_rates, dtype, rate
        self.changes = nn.Parameter(torch.zeros(1, pieces.table.shape[1]))
        self.letters = nn.Parameter(torch.zeros(0, backbone.width))
        """Tells apart the tokens that one piece covers. It has no rows until there are such tokens."""
        self.register_buffer("row_of", torch.zeros(1 + len(pieces.table) + BUCKETS, dtype=torch.int32))

    def forward(self, features: Features) -> tuple[torch.Tensor, torch.Tensor]:
        layout, words = self.lay_out(features), features.bounds[-1]
        firsts = layout.wanted[layout.firsts]
        # The piece that frames the utterance, where the encoder has one.
        openings = layout.windows[np.searchsorted(layout.windows, firsts[features.bounds[:-1]], "right") - 1]
        wanted = firsts if self.pooling else np.concatenate([firsts, openings])
        keys = self.keys(layout, features)
        if self.training:
            sizes = np.diff(layout.firsts, append=len(layout.wanted))
            hidden = layout.wanted[np.repeat(torch.rand(words).numpy() < _HIDDEN_SHARE, sizes)]
            keys[hidden, 0], keys[hidden, 1:-1] = 1 + self.pieces.mask, NO_KEY  # The shape still shows.
        with self.arithmetic():
            states = self.encode(keys, layout.windows, wanted)
            states = dropped(states, _DROPOUT * self.training)
            pooled = self.pooling(states, features.bounds) if self.pooling else states[words : len(wanted)]
            if len(self.letters) and len(shared := _sharing(features)):
                buckets = features.buckets[shared] % _LETTERS
                buckets[:, -1] = features.pieces[shared, 0] == SHARED
                spelled = rows(self.letters, buckets).sum(1).to(states.dtype)
                states = states.index_add(0, torch.as_tensor(shared, device=states.device), spelled)
            tags = functional.linear(states, self.tag_weight, self.tag_bias)[:words]
        return tags.float(), functional.linear(pooled.float(), self.intent_weight.float())

    def arithmetic(self) -> torch.autocast:
        return torch.autocast(self.changes.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16)

    def lay_out(self, features: Features) -> Layout:
        return self.pieces.lay_out(features.pieces, features.bounds)

    def keys(self, layout: Layout, features: Features) -> Ints:
        """(pieces, 5): places in `row_of` for the piece, then for its word's spellings."""
        keys = np.full((len(layout.pieces), 1 + features.buckets.shape[1]), NO_KEY)
        keys[:, 0] = 1 + layout.pieces
        firsts = layout.wanted[layout.firsts]
        keys[firsts, 1:] = 1 + len(self.pieces.table) + features.buckets
        keys[layout.pieces != self.pieces.unknown, 1:-1] = NO_KEY
        return keys

    def encode(self, keys: Ints, windows: Ints, wanted: Ints) -> torch.Tensor:
        device, keys = self.changes.device, filled(keys, keys[0])
        places = self.row_of[torch.as_tensor(keys, device=device)]
        gains = self.changes.new_tensor([1.0] + [_SPELLING_GAIN] * (keys.shape[1] - 1)).expand(keys.shape)
        changes = functional.embedding_bag(
            places, self.changes, mode="sum", per_sample_weights=gains, padding_idx=0
        )
        inputs = rows(self.pieces.table, keys[:, 0] - 1).to(device) + changes
        states: torch.Tensor = self.body(inputs.to(self._dtype), windows, wanted)
        return states

    def room_for(self, labels: Labels, features: Features) -> Shapes:
        shapes = super().room_for(labels, features) | self.room_for_keys(
            self.keys(self.lay_out(features), features)
        )
        return shapes | ({"letters": (_LETTERS, self.body.width)} if len(_sharing(features)) else {})

    def room_for_keys(self, keys: Ints) -> Shapes:
        """Give each new key a row."""
        met = torch.as_tensor(np.unique(keys[keys != NO_KEY]), device=self.row_of.device)
        new, used = met[self.row_of[met] == 0], int(self.row_of.max()) + 1
        self.row_of[new] = torch.arange(used, used + len(new), dtype=torch.int32, device=new.device)
        needed = used + len(new)
        return {"changes": (needed + -needed % _ROWS_AT_A_TIME, self.changes.shape[1])}

    def rate_share(self, name: str) -> float:
        """With layer rates, they rise evenly on a log scale, and the middle layer keeps the learning rate."""
        if name == "changes" or name.startswith("body."):
            height = 0 if name == "changes" else self.body.height(name.removeprefix("body."))
            return float(_TOP_OVER_BOTTOM ** (height - 0.5)) if self._layer_rates else 1.0
        return (_TRANSITION_RATE if name == "transitions" else _HEAD_RATE) / self._rate

    def frozen(self) -> Frozen:
        network = converted(self, lambda weights: weights.to(self._dtype)).eval()

        def score(features: Features) -> tuple[Floats, Floats]:
            tags, intents = network(features)
            return tags.cpu().numpy(), intents.cpu().numpy()

        return score


def _sharing(features: Features) -> Ints:
    """The tokens whose first piece is another token's too."""
    follows = features.pieces[:, 0] == SHARED
    return np.flatnonzero(follows | np.roll(follows, -1))
