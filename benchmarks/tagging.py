"""`tag` beside tagging in the process, and beside a plain copy: `python -m benchmarks.tagging`."""

import gc
import json
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import click
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

import slotstream
from benchmarks import datasets, processes
from benchmarks.report import note, print_machine, print_table
from consumer.sources.kafka.watcher import Watcher
from consumer.tagging.relay import MOST_RECORDS, Relay
from consumer.tagging.writer import BATCH_BYTES
from slotstream.broker import Topic
from slotstream.events import Event
from slotstream.messages import Answerer
from slotstream.threads import usable_cores, use_threads
from tests.broker import Broker

PARTITIONS = 3


def rates(batches, count):
    """Messages a second and a CPU second, without the first batch, which waits for connections."""
    done = first = next(filter(None, batches))
    began, began_cpu = time.perf_counter(), time.process_time()
    while done < count:
        done += next(batches)
    return (done - first) / (time.perf_counter() - began), (done - first) / (time.process_time() - began_cpu)


def in_process(model, texts):
    for start in range(0, len(texts), MOST_RECORDS):
        yield len(model.tag(texts[start : start + MOST_RECORDS]))


def new_topic(beside):
    topic = replace(beside, name=uuid.uuid4().hex)
    with closing(topic.admin()) as admin:
        topic.create_if_missing(admin, PARTITIONS)
    return topic


def producer_for(topic):
    return KafkaProducer(
        **topic.client_settings(), batch_size=BATCH_BYTES, linger_ms=20, metrics_enabled=False
    )


def copied(source):
    """The most that the library's own calls can do: no JSON, no model, no group and no commits."""
    target = new_topic(source)
    consumer = KafkaConsumer(**source.client_settings(), auto_offset_reset="earliest", metrics_enabled=False)
    with closing(consumer), closing(producer_for(target)) as producer:
        consumer.assign([TopicPartition(source.name, number) for number in range(PARTITIONS)])
        while True:
            records = [each for part in consumer.poll(500, MOST_RECORDS).values() for each in part]
            for each in records:
                producer.send(target.name, each.value, each.key, each.headers, each.partition)
            yield len(records)


def tagged(source, model):
    """What the command's loop does."""
    with closing(Watcher(source)) as watcher:
        watcher.wait(60, after=0)
    target = new_topic(source)
    with closing(Relay(source, target, target.name, Answerer(), watcher.latest)) as relay:
        while True:
            relay.pass_on(records := relay.poll(), model)
            yield len(records)


@click.command()
@click.option("--messages", default=100_000)
@click.option("--rounds", default=5)
@click.option("--tagger", "taggers", multiple=True, default=["linear", "rnn"])
def main(messages, rounds, taggers):
    print_machine()
    gc.set_threshold(50_000)  # As the command line does.
    examples = datasets.load("snips").learn
    texts = list(islice(cycle(each.text for each in examples), messages))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        source = new_topic(Topic(stack.enter_context(Broker(folder)).servers, ""))
        with closing(producer_for(source)) as producer:
            for number, text in enumerate(texts):
                value = json.dumps({"id": number, "text": text}).encode()
                producer.send(source.name, value, b"%d" % number, [("trace", b"0123456789abcdef")])
        events = processes.write_events(
            folder / "events.jsonl", map(Event, examples[:: len(examples) // 1000])
        )
        rows = []
        for tagger in taggers:
            processes.run("train", events, "--state", folder / tagger, "--tagger", tagger)
            model = slotstream.load(folder / tagger).warmed()
            use_threads(usable_cores())
            measured = [[], [], []]
            for _ in range(rounds):  # In turn, so that other load on the machine falls on all alike.
                ways = in_process(model, texts), copied(source), tagged(source, model)
                for found, batches in zip(measured, ways, strict=True):
                    with closing(batches):
                        found.append(rates(batches, messages))
                note(tagger, *(f"{found[-1][0]:.0f}/s, {found[-1][1]:.0f}/CPU s;" for found in measured))
            for column, clock in enumerate(("second", "CPU second")):
                alone, copy, ours = (median(each[column] for each in found) for found in measured)
                rows.append((tagger, clock, alone, copy, ours, f"{ours / min(alone, copy):.0%}"))
        print_table(("Tagger", "Messages a", "In process", "Plain copy", "`tag`", "Of the slower"), rows)


if __name__ == "__main__":
    main()
