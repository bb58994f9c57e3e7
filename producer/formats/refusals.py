"""Kinds of file that are not read: what each is, and the way out."""

import re

_BY_BYTES = {
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it as UTF-8",
    rb"%PDF-": "a PDF; export the labelled texts as CSV or JSON Lines",
    rb"SQLite format 3\0": "an SQLite database; export it from its tool, as with `prodigy db-out`",
    rb".{257}ustar": "a tar archive; unpack it and name its folder. A Rasa model holds no examples",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "packed in a way that is not read; unpack it",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file; write it with `to_parquet`",
    rb"Obj\x01": "an Avro file; write its records as JSON Lines",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code; write it as JSON Lines or Parquet",
    rb"version https://git-lfs": "only a Git LFS pointer; fetch its content with `git lfs pull`",
    rb"[^\r\n]*\0": "UTF-16 or not text at all; save it as UTF-8",
}
_BY_LINE = {
    r"## *(intent|synonym|regex|lookup) *:": "Rasa's old Markdown; Rasa 2's `data convert nlu` makes YAML",
    r"type: *(intent|entity)\s*$": "Snips YAML; `snips-nlu generate-dataset` makes JSON of it",
    r"__label__\S+ ": "fastText's format; export the labelled texts as CSV or JSON Lines",
    r"(\S+\|(O|[BI]-\S+) +)+\S+\|(O|[BI]-\S+)\s*$": "spaCy's `word|tag` IOB; `spacy convert` takes it",
    r"BOS .* EOS\t": "ATIS in its .iob form; name the dataset `atis`, or make seq.in and seq.out of it",
    r"T\d+\t\S+ \d+ \d+": "brat's standoff; its `anntoconll.py` makes CoNLL of it",
    r"\s*<(\?xml|!doctype html|html\b)": "XML or HTML; export the labelled texts as CSV, JSON Lines or CoNLL",
    r"(stories|rules|intents|pipeline|policies):": "a Rasa file without examples; name the project's folder",
}


def of_bytes(start: bytes) -> str | None:
    return next((what for mark, what in _BY_BYTES.items() if re.match(mark, start, re.DOTALL)), None)


def of_text(lines: list[str]) -> str | None:
    if any(line.startswith("nlu:") for line in lines):
        return None
    marks = (mark for mark in _BY_LINE for line in lines[:20] if re.match(mark, line, re.IGNORECASE))
    return _BY_LINE.get(next(marks, ""))
