"""What people and tools call their columns and fields. Within each kind, the first that is there counts."""

import re
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Whatever its case, spacing or number."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split()).removesuffix("s")


def _listed(names: str) -> tuple[str, ...]:
    return tuple(map(plain, names.split()))


MARKED_TEXTS = _listed("annot_utt sentence_annotation annotated_text annotated_utterance")
TEXTS = MARKED_TEXTS + _listed("text utterance sentence example query phrase user_utterance training_phrase")
VAGUE_TEXTS = _listed("utt message question content input data")
TOKENS = _listed("words tokens")
INTENTS = _listed("intent intent_name intent_label label_text cats label category class choice")
SLOTS = _listed(
    "ner_tags slot_labels slot_tags slots ner bio iob spans ents entities entity annotations tags label"
)
SPLITS = ("train", "dev", "test")
_BOOKKEEPING = _listed(
    "id idx index meta metadata comments created_at updated_at annotation_id annotator lead_time agreement "
    "locale language worker_id sents options config answer view_id sessions versions score priority"
)


def among(keys: Iterable[str], known: tuple[str, ...]) -> list[str]:
    return sorted((key for key in keys if plain(key) in known), key=lambda key: known.index(plain(key)))


def is_bookkeeping(key: str) -> bool:
    return key.startswith("_") or plain(key) in _BOOKKEEPING


def split_named(name: str) -> str:
    name = re.sub(r"(?<![a-z])val(id|idation)?$", "dev", name.strip().casefold())
    return {"training": "train", "testing": "test", "testa": "dev", "testb": "test"}.get(name, name)
