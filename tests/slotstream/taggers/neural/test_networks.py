"""Our own forward and backward passes, against those of the libraries."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from slotstream import taggers
from slotstream.errors import SlotstreamError
from slotstream.taggers import Recipe
from slotstream.taggers.batching import row_filler
from slotstream.taggers.neural import layers
from slotstream.taggers.neural.encoder import attention, pretrained, quantised
from slotstream.taggers.neural.encoder.bert import Bert
from slotstream.taggers.neural.encoder.loading import Encoder, fetch_if_missing, open_encoder
from slotstream.taggers.neural.features import FeatureCache
from slotstream.taggers.neural.layers import AttentionPooling
from slotstream.taggers.neural.rnn.bilstm import BiLstm
from tests.support.helpers import DEMO, f1_on
from tests.support.samples import MULTILINGUAL, ROBERTA, TEXTS, THIRTY

LENGTHS = st.lists(st.integers(1, 40), min_size=1, max_size=4)


@pytest.mark.parametrize(
    ("encoder", "depth"), [(Recipe.encoder, 2), (ROBERTA, 1), ("google-bert/bert-base-uncased", 1)]
)
@pytest.mark.slow
def test_our_bert_agrees_with_the_one_in_transformers(tmp_path, monkeypatch, encoder, depth):
    recipe = Recipe(encoder=encoder, encoder_layers=depth)
    fetch_if_missing(recipe, tmp_path)
    pieces, ours = open_encoder(recipe.encoder_folder(tmp_path))
    assert isinstance(ours, Bert)
    theirs, texts = pretrained.load(recipe.encoder_folder(tmp_path))[1], [*TEXTS[:9], "a", " ".join(TEXTS)]

    def vectors(backbone):
        return FeatureCache(Encoder(pieces, backbone, torch.float32)).compute(texts).vectors.float()

    expected = vectors(theirs)
    assert torch.cosine_similarity(vectors(ours), expected).mean() > 0.99  # In 8 bits, where that is fast.
    monkeypatch.setattr(quantised, "is_fast_here", lambda: False)
    torch.testing.assert_close(vectors(ours), expected, atol=0.01, rtol=0.01)


def default_features(state):
    return FeatureCache(Encoder(*open_encoder(Recipe().encoder_folder(state)), torch.float32))


def test_a_vector_does_not_depend_on_the_batch(trained):
    features = default_features(trained)
    alone, together = (features.compute(texts).vectors.float() for texts in (TEXTS[:1], TEXTS))
    assert torch.cosine_similarity(alone, together[: len(alone)]).min() > 0.9995


@pytest.mark.slow
def test_sentencepiece_gets_the_pieces_that_it_would_make_itself(tmp_path):
    recipe = Recipe(encoder=MULTILINGUAL, encoder_layers=1)
    fetch_if_missing(recipe, tmp_path)
    pieces, backbone = open_encoder(folder := recipe.encoder_folder(tmp_path))
    cache, own = (
        FeatureCache(Encoder(pieces, backbone, torch.float32)),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    for text in (
        "明天早上七点叫我起床去上海",
        "ปลุกฉันตอนเจ็ดโมงเช้า พรุ่งนี้",
        "it's due3Mar27, at 7:30",
        "내일 서울 날씨",
    ):
        features = cache.compute([text])
        assert pieces.lay_out(features.pieces, features.bounds).pieces.tolist() == own(text).input_ids
    # Even past the end of a window.
    assert cache.compute(["明天早上七点叫我起床" * 300]).vectors.isfinite().all()


@settings(max_examples=25)
@given(LENGTHS, st.sampled_from([16, 32]))
def test_compiled_attention_has_the_values_and_gradients_of_pytorchs(lengths, size):
    bounds, total = np.cumsum([0, *lengths]), sum(lengths)
    torch.manual_seed(total)
    projected = torch.randn(total + row_filler(total), 3 * 2 * size, requires_grad=True)
    weights, results = torch.randn(total, 2 * size), []
    for attend in (attention.attend, attention.attend_padded):
        mixed = attend(projected, bounds, 2)
        assert len(mixed) == len(projected)
        results.append((mixed[:total], *torch.autograd.grad((mixed[:total] * weights).sum(), projected)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@given(LENGTHS)
def test_attention_pooling_is_a_softmax_within_each_utterance(lengths):
    torch.manual_seed(0)
    pooling, states = AttentionPooling(8), torch.randn(sum(lengths) + 3, 8)
    pooling.weigh.data.normal_()
    parts = states[: sum(lengths)].split(lengths)
    expected = [(pooling.look(part).tanh() @ pooling.weigh).softmax(0) @ part for part in parts]
    torch.testing.assert_close(pooling(states, np.cumsum([0, *lengths])), torch.stack(expected))


@pytest.mark.parametrize("attention_pooling", [False, True])
def test_the_frozen_bilstm_agrees_with_the_one_that_learns(trained, attention_pooling):
    features = default_features(trained).compute([*TEXTS[:9], "a"])
    network = BiLstm(features.vectors.shape[1], attention_pooling, torch.float32).eval()
    network.intent_weight.data = torch.zeros(3, network.intent_weight.shape[1])
    torch.manual_seed(0)
    for weights in network.parameters():
        weights.data.normal_(0, 0.1)
    network.requires_grad_(False)
    (tags, intents), (frozen_tags, frozen_intents) = (
        network(features),
        network.frozen()(features),
    )
    assert frozen_tags == pytest.approx(tags.numpy(), abs=0.01)
    assert frozen_intents == pytest.approx(intents.numpy(), abs=0.01)


def local_encoder(folder, config):
    """Untrained, and tiny."""
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(Recipe.encoder).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", ["bert", "electra", "albert", "mpnet"])
@pytest.mark.slow
def test_a_local_folder_of_any_architecture_is_pretrained_and_fine_tuned(tmp_path, monkeypatch, kind, dtype):
    monkeypatch.setattr(layers, "native_dtype", lambda: dtype)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    encoder = local_encoder(
        tmp_path / "encoder", transformers.AutoConfig.for_model(kind, vocab_size=30522, **sizes)
    )
    choice = {
        "tagger": "transformer",
        "encoder": encoder,
        "epochs": 80,
        "pretrain_epochs": 1,
        "learning_rate": 0.003,
    }
    tagger = taggers.create(Recipe().changed(choice), tmp_path)
    tagger.train(THIRTY[:8])
    assert f1_on(tagger.restored(tagger.snapshot()), DEMO[:8]) > 85


TINY = {
    "vocab_size": 30522,
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


@pytest.mark.slow
def test_an_encoder_that_scales_its_embeddings_is_run_as_its_makers_run_it(tmp_path):
    config = transformers.Gemma3TextConfig(**TINY, num_key_value_heads=1, head_dim=16)
    fetch_if_missing(recipe := Recipe(encoder=local_encoder(tmp_path / "gemma", config)), tmp_path)
    pieces, backbone = open_encoder(recipe.encoder_folder(tmp_path))
    numbers = np.array([101, 2000, 9977, 102])
    found = backbone.eval()(pieces.table[numbers], np.array([0, 4]), np.arange(4))
    expected = transformers.AutoModel.from_pretrained(recipe.encoder)(torch.from_numpy(numbers)[None])[0][0]
    torch.testing.assert_close(found, expected)


@pytest.mark.slow
def test_a_family_that_would_be_run_wrongly_is_refused_by_name(tmp_path):
    """FNet mixes its padding into every word."""
    recipe = Recipe(encoder=local_encoder(tmp_path / "encoder", transformers.FNetConfig(**TINY)))
    with pytest.raises(SlotstreamError, match="`fnet` family is not supported"):
        taggers.create(recipe, tmp_path)
    assert not list(tmp_path.glob("encoders/*"))


def test_a_model_with_a_decoder_is_refused(tmp_path):
    transformers.T5Config().save_pretrained(tmp_path / "t5")
    with pytest.raises(SlotstreamError, match="decoder"):
        taggers.create(Recipe(encoder=str(tmp_path / "t5")), tmp_path)
