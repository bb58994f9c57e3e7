import os
import shutil
import uuid

import pytest
from hypothesis import settings

from slotstream.broker import Topic
from tests.broker.secure import SecureBroker
from tests.helpers import DEMO, cli, need, write_events

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
