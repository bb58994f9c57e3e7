"""What needs `transformers`: fetching an encoder, and running one that is not a BERT."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import nn

from slotstream.errors import SlotstreamError
from slotstream.files import move_into_place
from slotstream.taggers.batching import by_length, padding_mask
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.encoder.backbone import Backbone, height_of
from slotstream.taggers.neural.layers import rows

Reference = Callable[[torch.Tensor], torch.Tensor]
"""From one window's pieces to their states."""

transformers.logging.set_verbosity_error()  # Leaving out the upper layers is no cause for warning.
transformers.logging.disable_progress_bar()


def copy_lower_layers(
    name: str, layers: int | None, folder: Path, check: Callable[[Path, Reference], bool]
) -> None:
    """Keep the weights in the state folder, so that it reopens offline and never sees them change.

    `check` says whether the copy, as it will be run, agrees with the model as its makers run it.
    """
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        if config.is_encoder_decoder:
            raise ValueError("it has a decoder too")
        config.num_hidden_layers = min(layers or config.num_hidden_layers, config.num_hidden_layers)
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
        model = transformers.AutoModel.from_pretrained(name, config=config, dtype=torch.float32)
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
    try:
        if not check(partial, lambda pieces: model(input_ids=pieces[None])[0][0]):
            raise ValueError("it would not give the vectors that it was trained to")
    except Exception as error:  # Whatever an unknown architecture raises.
        shutil.rmtree(partial)
        raise SlotstreamError(
            f"cannot use the encoder {name!r}: the `{config.model_type}` family is not supported ({error}). "
            "Choose one like BERT, RoBERTa or DistilBERT."
        ) from error
    move_into_place(partial, folder)


def load(folder: Path) -> tuple[torch.Tensor, Backbone]:
    """The table of word pieces, and the rest."""
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    embeddings = model.get_input_embeddings()
    table = embeddings.weight.data
    if type(embeddings) is not nn.Embedding:  # Gemma's, for one, scales its rows.
        table = embeddings(torch.arange(len(table))).detach()
    model.set_input_embeddings(nn.Identity())
    if hasattr(model, "pooler"):
        model.pooler = None
    return table, AnyModel(model)


class AnyModel(Backbone):
    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model, self.width = model, model.config.hidden_size
        self.depth = model.config.num_hidden_layers

    def forward(self, inputs: torch.Tensor, bounds: Ints, wanted: Ints) -> torch.Tensor:
        lengths, states, places = np.diff(bounds), [], []
        for batch in by_length(lengths.tolist(), max_tokens=1024):
            own = padding_mask(lengths[batch])
            taken = (bounds[batch, None] + np.arange(own.shape[1])) * own
            mask = torch.as_tensor(own, device=inputs.device)
            padded = self.model(inputs_embeds=rows(inputs, taken), attention_mask=mask)[0]
            states.append(rows(padded.flatten(0, 1), np.flatnonzero(own)))
            places.append(taken[own])
        return rows(torch.cat(states), np.argsort(np.concatenate(places))[wanted])

    def height(self, name: str) -> float:
        """Every architecture numbers its layers. What has no number comes before them, or after."""
        layer = next((int(part) for part in name.split(".") if part.isdecimal()), None)
        return height_of((self.depth - 1) * ("embed" not in name) if layer is None else layer, self.depth)
