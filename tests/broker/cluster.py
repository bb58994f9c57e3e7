"""Three real brokers on loopback. Number 1 is also the only controller."""

from contextlib import closing, suppress

from kafka import TopicPartition
from kafka.errors import KafkaError

from slotstream.broker import Topic
from slotstream.errors import SlotstreamError
from tests.broker import Broker, free_port, required_settings
from tests.support.helpers import wait_for

_SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "auto.leader.rebalance.enable": "false",
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}
_PREFERRED, _UNCLEAN = 0, 1


class Cluster:
    def __init__(self, folder):
        controller, self.brokers = free_port(), {}
        for node in (1, 2, 3):
            (own := folder / f"broker-{node}").mkdir()
            settings = required_settings(own, port := free_port(), controller, node) | _SETTINGS
            self.brokers[node] = Broker(own, port, settings)
        self.servers = ",".join(broker.servers for broker in self.brokers.values())

    def __enter__(self):
        for broker in self.brokers.values():
            broker.launch()
        try:
            for broker in self.brokers.values():
                broker.wait_until_listening()
            self._until(lambda admin: len(admin.addresses()) == len(self.brokers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            broker.kill()

    def create(self, name, *replicas, **configs):
        """Each of `replicas` lists the brokers of one partition, its leader first."""
        wanted = {
            "assignments": dict(enumerate(replicas)),
            "configs": {key.replace("_", "."): str(value) for key, value in configs.items()},
        }
        with closing((topic := Topic(self.servers, name)).admin()) as admin:
            admin.create_topics({name: wanted})
        self.wait_for(
            topic, lambda partitions: [each["leader_id"] for each in partitions] == [r[0] for r in replicas]
        )
        return topic

    def wait_for(self, topic, condition):
        """Until it holds for the topic's partitions."""
        self._until(lambda admin: (found := _partitions(topic, admin)) and condition(found))

    def leader_of(self, topic, number):
        return self._until(lambda admin: _partitions(topic, admin)[number]["leader_id"])

    def lead_from(self, topic, number, node):
        """A clean change of leader, to a broker that is in sync."""
        partition = TopicPartition(topic.name, number)

        def elect(admin):
            about = _partitions(topic, admin)[number]
            order = sorted(about["replica_nodes"], key=lambda each: each != node)
            admin.alter_partition_reassignments({partition: order})
            admin.elect_leaders(_PREFERRED, {topic.name: [number]})
            return about["leader_id"] == node

        self._until(elect)

    def elect_uncleanly(self, topic, node):
        def elect(admin):
            admin.elect_leaders(_UNCLEAN, {topic.name: [0]})
            return _partitions(topic, admin)[0]["leader_id"] == node

        self._until(elect)

    def _until(self, condition):
        def is_met():
            with suppress(KafkaError, SlotstreamError), closing(Topic(self.servers, "").admin()) as admin:
                return condition(admin)
            return False

        return wait_for(is_met)


def _partitions(topic, admin):
    return sorted(topic.describe(admin)["partitions"], key=lambda each: each["partition_index"])
