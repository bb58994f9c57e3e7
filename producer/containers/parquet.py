"""Parquet. Hugging Face stores labels as numbers, and their names in the file's metadata."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from producer.containers import tables
from producer.formats import jsons, token_layout
from producer.formats.reading import Reading
from producer.formats.source import HEAD_LINES, Fields, Found
from slotstream.errors import SlotstreamError

_ROWS_AT_ONCE = 1000


def read(name: str, file: IO[bytes], reading: Reading) -> Iterator[Found]:
    reading.notes.formats.add("parquet")
    rows = _records(name, file, reading)
    head = list(islice(rows, HEAD_LINES))
    numbered = enumerate(chain(head, rows), 1)
    if head and token_layout.layout_of([list(head[0]), *map(_cells, head)]):
        cells = chain([(0, list(head[0]))], ((number, _cells(row)) for number, row in numbered))
        return tables.read(name, cells, reading) or iter(())
    return jsons.from_values(name, ((number, row, None) for number, row in numbered), reading)


def _records(name: str, file: IO[bytes], reading: Reading) -> Iterator[Fields]:
    try:
        import pyarrow.parquet  # type: ignore[import-untyped]
    except ImportError:
        raise SlotstreamError(f"{name} is Parquet, which needs: pip install 'slotstream[parquet]'") from None
    try:
        table = pyarrow.parquet.ParquetFile(file)
        about = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features") or {}
        named = {key: feature for key, feature in features.items() if '"names"' in json.dumps(feature)}
        media = [field.name for field in table.schema_arrow if "binary" in str(field.type)]
        reading.notes.unread(media)
        columns = [column for column in table.schema_arrow.names if column not in media]
        for batch in table.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
            for row in batch.to_pylist():
                yield row | {
                    key: _with_names(row[key], feature) for key, feature in named.items() if key in row
                }
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise SlotstreamError(f"{name} is damaged: {error}") from None


def _with_names(value: Any, feature: Any) -> Any:
    """-1 stands for a label that is withheld, as in many test splits."""
    match value, feature:
        case int(), {"names": [*names]}:
            return names[value] if 0 <= value < len(names) else None
        case list(), {"feature": inner} | [inner]:
            items = [_with_names(each, inner) for each in value]
            return items if any(items) or not items else None
        case dict(), dict():
            return {key: _with_names(each, feature.get(key)) for key, each in value.items()}
    return value


def _cells(row: Fields) -> list[str]:
    return ["" if value is None else str(value) for value in row.values()]
