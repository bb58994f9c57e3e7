"""The daemon from Kafka, on a quiet stream, idle and beside a retrain: `python -m benchmarks.pace`."""

import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks import processes
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import ever_new
from producer.replay import send_to_topic
from slotstream.broker import Topic
from slotstream.checkpoints import Checkpoints
from slotstream.events import encode
from tests.broker import Broker

BACKLOGS = {"linear": 40_000, "rnn": 5000}
PARTITIONS, ROUNDS, SINGLE_EVENTS, IDLE_SECONDS = 3, 3, 8, 15


def bare_loop(topic, count):
    with closing(KafkaConsumer(**topic.client_settings(), auto_offset_reset="earliest")) as consumer:
        consumer.assign([TopicPartition(topic.name, number) for number in range(PARTITIONS)])
        started, read = time.perf_counter(), 0
        while read < count:
            read += sum(map(len, consumer.poll(1000, 1000).values()))
        return count / (time.perf_counter() - started)


def backlog_rate(folder, count, *source):
    """It stops once the backlog is learned, before any rehearsal that it owes."""
    with processes.daemon(Path(tempfile.mkdtemp(dir=folder)), *source, "--policy", "never") as daemon:
        return count / (
            daemon.wait_for(lambda line: line.get("examples") == count)["time"] - daemon.began["time"]
        )


def quiet(state, topic, events, *options):
    """Seconds from sending one event until its update is served, and then the idle share of a core."""
    with (
        processes.daemon(state, *options, "--policy", "never") as daemon,
        closing(KafkaProducer(**topic.client_settings())) as producer,
    ):
        daemon.wait_until_quiet()
        waits, checkpoints = [], Checkpoints(state)
        for event in events:
            before, sent = checkpoints.pointer(), time.perf_counter()
            producer.send(topic.name, encode(event._replace(holdout=False))).get()
            while checkpoints.pointer() == before and time.perf_counter() < sent + 10:
                time.sleep(0.01)
            waits.append(time.perf_counter() - sent)
            daemon.wait_until_quiet()
        busy = processes.facts(daemon.process.pid)["cpu"]
        time.sleep(IDLE_SECONDS)
        return max(waits), 100 * (processes.facts(daemon.process.pid)["cpu"] - busy) / IDLE_SECONDS


def beside_a_retrain(folder, tagger, events):
    """Its rate over the batches that ran wholly beside a retrain, as a share of the same ones without."""
    seconds, options = (
        {},
        ("--from", processes.write_events(folder / f"{tagger}-long", events), "--tagger", tagger),
    )
    for policy in ("always", "never"):
        with processes.daemon(
            folder / f"{tagger}-{policy}", *options, "--policy", policy, "--reservoir", 500
        ) as daemon:
            daemon.wait_for(lambda line: line.get("examples") == len(events))
            lines = daemon.lines()
            seconds[policy] = {
                line["examples"]: line["time"] - before["time"]
                for before, line in pairwise(lines)
                if line.get("offsets") and (policy == "never" or line["reason"] == "retrain_running")
            }
    shared = seconds["always"].keys() & seconds["never"].keys()
    return 100 * sum(seconds["never"][n] for n in shared) / sum(seconds["always"][n] for n in shared)


def measure(tagger, folder, broker):
    count, topic = BACKLOGS[tagger], Topic(broker.servers, tagger)
    events = list(ever_new(2 * count))
    send_to_topic(events[:count], topic, PARTITIONS, lambda: None)
    file = "--from", processes.write_events(folder / tagger, events[:count]), "--tagger", tagger
    kafka = "--bootstrap-servers", topic.servers, "--topic", topic.name, "--tagger", tagger
    rounds = [
        (backlog_rate(folder, count, *file), backlog_rate(folder, count, *kafka), bare_loop(topic, count))
        for _ in range(ROUNDS)
    ]
    note(tagger, rounds)
    from_file, from_kafka, bare = map(median, zip(*rounds, strict=True))
    wait, idle = quiet(folder / f"{tagger}-quiet", topic, events[-SINGLE_EVENTS:], *kafka)
    kept = beside_a_retrain(folder, tagger, events)
    return (
        f"`{tagger}`",
        from_file,
        f"{from_kafka / from_file:.0%}",
        bare,
        f"{kept:.0f}%",
        wait,
        f"{idle:.1f}%",
    )


def main():
    print_machine()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        rows = [measure(tagger, Path(name), broker) for tagger in BACKLOGS]
    rates = "Events a second from a file", "From Kafka", "Bare kafka-python loop", "Beside a retrain"
    print_table(("Tagger", *rates, "Most seconds until served", "Idle CPU"), rows, write_as="pace")


if __name__ == "__main__":
    main()
