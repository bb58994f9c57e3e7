"""Replicas that follow a shared location."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import httpx
import pytest
import s3fs

import slotstream
from consumer.replicas.location import Location
from consumer.replicas.mirror import Mirror
from consumer.replicas.uploader import Uploader, remember
from consumer.store.database import open_for_writing
from slotstream.errors import NoModel, SlotstreamError
from tests.support.helpers import DEMO, cli, cli_json, started, write_events
from tests.support.loop import learn
from tests.support.s3 import S3, SECRET

TEXT = "a train from Oslo to Bergen"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")).running() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.variables.items():
            patch.setenv(name, value)
        yield server


def version_of(server):
    return httpx.get(f"{server.url}/readyz").json().get("version")


def is_healthy(server):
    return httpx.get(f"{server.url}/healthz").is_success


def uploader(state, folder):
    with open_for_writing(state) as store:
        remember(store, location := Location(str(folder)))
    return Uploader(state, location)


def mirror(folder):
    folder.with_name("mirror").mkdir()
    return Mirror(Location(str(folder)), folder.with_name("mirror"))


def test_two_replicas_follow_s3_through_updates_and_rollbacks_without_dropping_a_request(s3, state):
    url, enough = "s3://models/travel", threading.Event()

    def versions_answered(replica):
        versions = []
        while not enough.wait(0.02):
            answer = httpx.post(f"{replica.url}/v1/tag", json={"texts": [TEXT]}, timeout=30)
            versions.append(answer.raise_for_status().json()["results"][0]["version"])
        return [version for version, _ in groupby(versions)]

    def wait_until_both_serve(version):
        for replica in replicas:
            replica.wait_for(lambda replica=replica: version_of(replica) == version)

    with (
        started("serve", state, follow=url) as one,
        started("serve", state, follow=url) as other,
        ThreadPoolExecutor() as pool,
    ):
        replicas = one, other
        assert version_of(one) is None and one.metric("slotstream_healthy") == 1
        try:
            with started("consume", state, "--publish", url, "--name", "travel") as daemon:
                wait_until_both_serve(1)
                answered = pool.map(versions_answered, replicas)
                for version in (2, 3):
                    write_events(state / "inbox.jsonl", DEMO[700 + 50 * version : 750 + 50 * version])
                    wait_until_both_serve(version)
                cli("rollback", 2, "--state", state)
                wait_until_both_serve(2)
            cli("rollback", 1, "--state", state)  # With no daemon.
            wait_until_both_serve(1)
        finally:
            enough.set()
        assert [versions[:4] for versions in answered] == [[1, 2, 3, 2]] * 2
        assert cli_json("query", TEXT, "--url", one.url) == slotstream.load(state).tag([TEXT])[0].to_dict()
        assert cli_json("status", "--url", other.url)["held"]
        assert httpx.get(f"{one.url}/v1/history").json()[-1]["kind"] == "rollback"
        assert one.metric("slotstream_served_version", model="travel") == 1
    published = b"".join(s3.files.cat("models/travel", recursive=True, on_error="omit").values())
    assert not any(event.utterance.text.encode() in published for event in DEMO[:900:20])
    assert SECRET not in daemon.log.read_text() and SECRET.encode() not in published


def test_learning_goes_on_without_the_bucket_and_publishing_catches_up(s3, linear):
    write_events(linear / "inbox.jsonl", DEMO[800:850])
    with started("consume", linear, "--publish", "s3://later/model") as daemon:
        daemon.wait_for(lambda: version_of(daemon) == 2 and not is_healthy(daemon))
        s3.files.mkdir("later")
        daemon.wait_for(lambda: is_healthy(daemon))
        assert json.loads(s3.files.cat("later/model/current.json"))["version"] == 2
    assert daemon.log.read_text().count("Cannot publish") == 1


def test_a_partial_upload_is_never_loaded_and_is_uploaded_again(linear, tmp_path):
    ours, theirs = uploader(linear, tmp_path / "shared"), mirror(tmp_path / "shared")
    with pytest.raises(NoModel):
        theirs.latest(None)
    ours.upload()
    first = theirs.latest(None)
    cli("train", write_events(tmp_path / "more", DEMO[800:850]), "--state", linear)
    newest = tmp_path / "shared/files" / ours.location.manifest().checkpoint
    newest.write_bytes(newest.read_bytes()[:-1])
    with pytest.raises(SlotstreamError, match="not what was published"):
        theirs.latest(first)
    assert theirs.status()["version"] == 1
    ours.upload()
    assert theirs.latest(first).version == theirs.status()["version"] == 2


def test_a_replica_answers_on_while_the_location_is_gone(linear, tmp_path):
    (ours := uploader(linear, tmp_path / "shared")).upload()
    with started("serve", linear, follow=tmp_path / "shared") as replica:
        shutil.rmtree(tmp_path / "shared")
        replica.wait_for(lambda: not is_healthy(replica))
        assert cli_json("query", TEXT, "--url", replica.url)["version"] == 1
        ours.upload()
        replica.wait_for(lambda: is_healthy(replica))


def test_old_versions_are_pruned_and_nothing_else_is(linear, tmp_path):
    (tmp_path / "shared/files").mkdir(parents=True)
    (mine := tmp_path / "shared/files/notes.txt").touch()
    ours, theirs = uploader(linear, tmp_path / "shared"), mirror(tmp_path / "shared")
    for number in range(8):
        cli("train", write_events(tmp_path / "more", [DEMO[800 + number]]), "--state", linear)
        ours.upload()
        assert len(ours.location.sizes()) <= 5
    assert mine.exists() and theirs.latest(None).version == 9


def test_a_replica_follows_a_change_of_tagger(linear, state, tmp_path):
    uploader(linear, tmp_path / "shared").upload()
    theirs = mirror(tmp_path / "shared")
    first = theirs.latest(None)
    cli(
        "train",
        write_events(tmp_path / "more", DEMO[:5]),
        "--state",
        linear,
        "--tagger",
        "rnn",
        "--epochs",
        1,
    )
    assert theirs.latest(first).tag([TEXT]) == slotstream.load(linear).tag([TEXT])


def test_another_folder_or_a_backup_cannot_take_a_location_over(linear, trained_linear, tmp_path):
    (ours := uploader(linear, tmp_path / "shared")).upload()
    before = ours.location.manifest()
    cli("backup", tmp_path / "backup", "--state", linear)
    cli("retrain", "--state", tmp_path / "backup")
    other = shutil.copytree(trained_linear, tmp_path / "other")
    with started("consume", other, "--publish", tmp_path / "shared", "--until-idle") as daemon:
        assert daemon.process.wait(60) == 1
    assert "another state folder's model" in daemon.log.read_text()
    assert ours.location.manifest() == before


def test_a_backup_that_publishes_cannot_take_the_replicas_back_unasked(linear, tmp_path):
    (ours := uploader(linear, tmp_path / "shared")).upload()
    cli("backup", backup := tmp_path / "backup", "--state", linear)
    uploader(backup, tmp_path / "shared").upload()  # Nothing has happened since.
    cli("retrain", "--state", linear)
    before = ours.location.manifest()
    for start in (800, 900, 1000):  # Even once its version is the higher.
        with pytest.raises(
            SlotstreamError, match=rf"has version {before.version}, .* backed up; .* empty it"
        ):
            uploader(backup, tmp_path / "shared").upload()
        learn(backup, DEMO[start : start + 100])
    assert ours.location.manifest() == before
    shutil.rmtree(tmp_path / "shared")
    uploader(backup, tmp_path / "shared").upload()
    assert ours.location.manifest().version == slotstream.load(backup).version


def test_a_location_that_is_older_than_every_kept_decision_is_still_ours(linear, tmp_path, monkeypatch):
    monkeypatch.setattr("consumer.store.history.MOST_KEPT", 1)
    (ours := uploader(linear, tmp_path / "shared")).upload()
    learn(linear, DEMO[800:1000])
    ours.upload()
    assert ours.location.manifest().version == 3


def test_a_look_at_s3_is_one_request(s3, linear, monkeypatch):
    (ours := uploader(linear, "s3://models/idle")).upload()
    calls, call = [], s3fs.S3FileSystem._call_s3
    monkeypatch.setattr(
        s3fs.S3FileSystem,
        "_call_s3",
        lambda self, name, *a, **k: calls.append(name) or call(self, name, *a, **k),
    )
    assert ours.location.manifest().version == 1
    assert calls == ["get_object"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "newer slotstream"),
        ({"encoder": {"../out": "0" * 64}}, "damaged"),
        ({"checkpoint": "../x"}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(linear, tmp_path, changes, message):
    uploader(linear, tmp_path / "shared").upload()
    manifest = tmp_path / "shared/current.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | changes))
    with pytest.raises(SlotstreamError, match=message):
        mirror(tmp_path / "shared").latest(None)


@pytest.mark.parametrize(
    ("url", "message"), [("ftp://me:hunter2@127.0.0.1/x", "environment"), ("nope://x", "nope")]
)
def test_a_bad_location_is_named_without_its_password(url, message):
    with pytest.raises(SlotstreamError, match=message) as raised:
        Location(url)
    assert "hunter2" not in str(raised.value)
