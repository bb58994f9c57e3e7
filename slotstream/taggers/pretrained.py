"""What needs `transformers`: fetching an encoder, and running one that is not a BERT."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import transformers

from slotstream.errors import SlotstreamError
from slotstream.files import move_into_place
from slotstream.taggers.batching import by_length, padding_mask
from slotstream.taggers.compiled import Ints

transformers.logging.set_verbosity_error()  # Leaving out the upper layers is no cause for warning.
transformers.logging.disable_progress_bar()


def copy_lower_layers(name: str, layers: int, folder: Path) -> None:
    """Keep the weights in the state folder, so that it reopens offline and never sees them change."""
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        config.num_hidden_layers = min(layers, config.num_hidden_layers)
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
        model = transformers.AutoModel.from_pretrained(name, config=config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SlotstreamError(
            f"cannot load the encoder {name!r}: {error}\n"
            "Give --encoder a Hugging Face hub name, or a folder if this machine is offline."
        ) from error
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    model.save_pretrained(partial)
    tokenizer.save_pretrained(partial)
    move_into_place(partial, folder)


class AnyModel:
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self._model = transformers.AutoModel.from_pretrained(folder, dtype=dtype).eval()

    def __call__(self, pieces: Ints, bounds: Ints, wanted: Ints) -> torch.Tensor:
        """The last layer's state for each `wanted` piece, of windows laid end to end."""
        lengths = np.diff(bounds)
        rows = [np.arange(first, stop) for first, stop in pairwise(bounds)]
        states = torch.empty(len(pieces), self._model.config.hidden_size, dtype=self._model.dtype)
        for batch in by_length(lengths.tolist(), max_tokens=1024):
            mask, taken = padding_mask(lengths[batch]), np.concatenate([rows[number] for number in batch])
            ids = np.full(mask.shape, self._model.config.pad_token_id or 0)
            ids[mask] = pieces[taken]
            padded = self._model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))[0]
            states[torch.from_numpy(taken)] = padded[torch.from_numpy(mask)]
        return states[torch.from_numpy(wanted)]
