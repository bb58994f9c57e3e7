"""The main job from end to end, on public data and with default settings."""

import pytest

from benchmarks.datasets import DATA
from tests.broker import free_port
from tests.support.helpers import cli_json, prometheus, started

ATIS = DATA / "atis"
pytestmark = pytest.mark.skipif(not ATIS.exists(), reason=f"no ATIS in {DATA}; set SLOTSTREAM_DATA")


def test_atis_through_kafka_into_a_model_that_answers(topic, tmp_path):
    state, port = tmp_path / "state", free_port()
    kafka = "--bootstrap-servers", topic.servers, "--topic", topic.name
    assert cli_json("produce", ATIS, *kafka) == {"delivered": 4978}
    with (
        prometheus(tmp_path, port) as server,
        started("consume", state, *kafka, "--until-idle", port=port) as daemon,
    ):
        daemon.wait_for(lambda: daemon.metric("slotstream_retraining"))
        answer = cli_json("query", "flights from boston to denver", "--state", state)
        assert answer["version"] >= 1
        assert daemon.process.wait(400) == 0
        assert server.query('max_over_time(slotstream_decisions_total{reason="growth"}[10m])')[0] >= 1
        assert server.query("max_over_time(slotstream_reservoir_f1[10m])")[0] > 90
        assert server.query("sum(max_over_time(slotstream_events_total[10m]))") == [4978]
    result = cli_json("evaluate", ATIS, "--state", state)
    print("test F1", result["f1"])
    assert result["utterances"] == 893
    assert result["f1"] >= 94.5
