import os
import shutil
import uuid

import pytest
from hypothesis import settings

from consumer.store.database import open_for_writing
from slotstream.broker import Topic
from tests.broker.secure import SecureBroker
from tests.support.helpers import DEMO, cli, need, write_events

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Two tests run at once. Threads that spin while they wait would take the other test's core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val):
    """An archive's bytes hold the time, and the workers must agree on every test's name."""
    return "bytes" if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "s3", "page"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("external")


@pytest.fixture
def store(tmp_path):
    with open_for_writing(tmp_path / "store") as opened:
        yield opened


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need("java", "mvn", "openssl")
    with SecureBroker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture
def topic(broker):
    """A name that is not in use."""
    return Topic(broker.servers, f"test-{uuid.uuid4().hex}")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A state folder trained on the demo's first 800 events. Do not change it."""
    folder = tmp_path_factory.mktemp("trained")
    cli("train", write_events(folder / "events.jsonl", DEMO[:800]), "--state", folder / "state")
    return folder / "state"


@pytest.fixture
def state(trained, tmp_path):
    """A copy of `trained` to change."""
    return shutil.copytree(trained, tmp_path / "state")


@pytest.fixture(scope="session")
def trained_linear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    source = write_events(folder / "events.jsonl", DEMO[:800])
    cli("train", source, "--state", folder / "state", "--tagger", "linear")
    return folder / "state"


@pytest.fixture
def linear(trained_linear, tmp_path):
    """Like `state`, with the tagger whose processes start sooner."""
    return shutil.copytree(trained_linear, tmp_path / "linear")
