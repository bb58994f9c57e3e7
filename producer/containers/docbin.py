"""spaCy's `.spacy` files, through spaCy itself."""

import zlib
from collections.abc import Iterator
from typing import IO, Any

from producer.formats import jsons
from producer.formats.reading import Reading
from producer.formats.source import Fields, Found, Unreadable
from slotstream.errors import SlotstreamError

MAX_BYTES = 500_000_000
_PIECE = 1 << 14


def read(name: str, file: IO[bytes], reading: Reading) -> Iterator[Found]:
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise SlotstreamError(f"{name} is spaCy's binary format, which needs: pip install spacy") from None
    pieces, size, unpacker = [], 0, zlib.decompressobj()
    while piece := file.read(_PIECE):
        pieces.append(piece)
        if (size := size + len(unpacker.decompress(piece))) > MAX_BYTES:
            raise SlotstreamError(f"{name} unpacks to over {MAX_BYTES} bytes; split it")
    try:
        docs = DocBin().from_bytes(b"".join(pieces)).get_docs(Vocab())
    except (ValueError, KeyError, TypeError):
        raise Unreadable(f"{name} is damaged, or is zlib data and not a .spacy file") from None
    return jsons.from_values(
        name, ((number, _record(doc), None) for number, doc in enumerate(docs, 1)), reading
    )


def _record(doc: Any) -> Fields:
    """A token says whether it is in an entity, outside one, or was never annotated."""

    def triples(spans: Any) -> list[Any]:
        return [[span.start_char, span.end_char, span.label_] for span in spans]

    groups = {name: triples(group) for name, group in doc.spans.items()}
    record = {"text": doc.text, "cats": doc.cats, "spans": groups}
    if doc.has_annotation("ENT_IOB"):
        is_partial = not doc.has_annotation("ENT_IOB", require_complete=True)
        record |= {"ents": triples(doc.ents), "partial": is_partial}
    return record
