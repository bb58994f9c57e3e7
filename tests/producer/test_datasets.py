"""Named datasets, downloaded from a local server."""

import hashlib
import json
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from benchmarks.datasets import DATA
from producer import datasets
from tests.support.helpers import cli

FILES = {
    "train": b"to:O Oslo:B-city <=> book\n",
    "valid": b"hi:O <=> <NULL>\n",
    "test": b"bye:O <=> <NULL>\n",
}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder from which the server hands out mit-restaurant."""
    entry = datasets.NAMED["mit-restaurant"]
    (folder := tmp_path.joinpath("host", entry["repository"], entry["commit"], entry["path"])).mkdir(
        parents=True
    )
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    monkeypatch.setitem(
        entry, "sha256", {name: hashlib.sha256(each).hexdigest() for name, each in FILES.items()}
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SLOTSTREAM_DATA", raising=False)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    ) as server:
        monkeypatch.setattr(datasets, "HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def test_it_is_credited_split_and_cached(served):
    result = cli("convert", "mit-restaurant")
    assert "MIT Spoken Language Systems group" in result.stderr
    assert len(result.stdout.splitlines()) == 2
    (served / "test").unlink()
    assert "bye" in cli("convert", "mit-restaurant", "--split", "test").stdout


def test_a_changed_or_missing_file_is_refused_and_a_local_folder_needs_no_server(served, tmp_path):
    (served / "valid").write_bytes(b"changed")
    assert "SHA256" in cli("convert", "mit-restaurant", status=1).stderr
    (served / "valid").unlink()
    assert "SLOTSTREAM_DATA" in cli("convert", "mit-restaurant", status=1).stderr
    served.rename(tmp_path / "mit-restaurant")
    assert "Oslo" in cli("convert", "mit-restaurant", "--data", tmp_path).stdout


def test_one_file_is_taken_from_an_archive_and_checked(served, tmp_path, monkeypatch):
    rows = [
        {"partition": split, "intent": split, "annot_utt": "at [time : six]"} for split in ("dev", "test")
    ]
    (file := tmp_path / "en-US.jsonl").write_text("\n".join(map(json.dumps, rows)))
    entry = datasets.NAMED["massive"]
    monkeypatch.setitem(entry, "archive", f"{datasets.HOST}/massive.tar.gz")
    with tarfile.open(tmp_path / "host/massive.tar.gz", "w:gz") as archive:
        archive.add(file, "1.1/data/de-DE.jsonl")
        archive.add(file, "1.1/data/en-US.jsonl")
    assert "SHA256" in cli("convert", "massive", status=1).stderr
    monkeypatch.setitem(entry, "sha256", {file.name: hashlib.sha256(file.read_bytes()).hexdigest()})
    assert json.loads(cli("convert", "massive").stdout)["intent"] == "dev"
    assert [each.name for each in (tmp_path / "cache/slotstream/datasets/massive").iterdir()] == [file.name]


@pytest.mark.parametrize(
    ("splits", "texts"), [("train,dev", ["val", "train"]), ("test", ["test"]), ("oos_dev", ["oos_val"])]
)
def test_out_of_scope_rows_come_only_by_their_own_split(tmp_path, splits, texts):
    (tmp_path / "clinc150").mkdir()
    content = {split: [[split, "ask"]] for split in ("oos_val", "val", "train", "oos_test", "test")}
    (tmp_path / "clinc150/data_full.json").write_text(json.dumps(content, indent=4))
    lines = cli("convert", "clinc150", "--data", tmp_path, "--split", splits).stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"text": text, "intent": "ask"} for text in texts]


@pytest.mark.skipif(not DATA.exists(), reason=f"no datasets in {DATA}; set SLOTSTREAM_DATA")
def test_the_checksums_are_those_of_the_real_files():
    for name, entry in datasets.NAMED.items():
        for file, checksum in entry["sha256"].items():
            assert hashlib.sha256((DATA / name / file).read_bytes()).hexdigest() == checksum
