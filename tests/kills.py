"""Kill the daemon at random moments, and check that nothing is lost: `python -m tests.kills`."""

import argparse
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

import psutil

import slotstream
from consumer.store import history
from consumer.store.database import open_for_reading
from consumer.store.examples import Examples, to_utterance
from consumer.store.records import TOTALS, kafka_cursors
from producer.replay import send_to_topic
from slotstream.checkpoints import Checkpoints
from slotstream.cli import main
from slotstream.events import Event
from slotstream.scoring import is_right
from tests.broker.cluster import Cluster
from tests.support.helpers import DEMO, f1_on, has_ended, started, wait_for
from tests.support.kafka import flags, send

EVENTS_A_KILL, BATCH = 24, 4  # Few events keep the retrains short, and small batches keep the steps many.
LONGEST_LIFE_SECONDS = 0.4
SHARE_AIMED_AT_SWAPS = 0.05  # A swap is too brief to hit by chance.
KILLS_A_LEADER_CHANGE, KILLS_A_RESTART = 20, 100


def story(chance, count, expected, pinned):
    """Additions, repeats, corrections, pins and deletions. `expected` becomes what the store should hold."""
    for number in range(count):
        utterance, old = chance.choice(DEMO).utterance, chance.randrange(number + 1)
        event = Event(utterance._replace(text=f"{utterance.text} {number}"), str(number))
        if (dice := chance.random()) < 0.08 and f"id:{old}" in expected:
            repeat = Event(expected[f"id:{old}"], str(old), pin=dice > 0.06)
            event = event._replace(id=str(old), deleted=dice < 0.04) if 0.02 < dice < 0.06 else repeat
        elif dice > 0.995:  # An answer that the model would not give.
            event = Event(event.utterance._replace(intent="pinned"), event.id, pin=True)
        if event.deleted:
            del expected[event.key]
            pinned.pop(event.key, None)
        else:
            expected[event.key] = event.utterance
        if event.pin:
            pinned.setdefault(event.key, set()).add(event.utterance)
        yield event


def check_served(state):
    with suppress(slotstream.NoModel):
        Checkpoints(state).read_served(fall_back=False)


def check_store(state, expected):
    with open_for_reading(state) as store:
        assert store.value("PRAGMA integrity_check") == "ok"
        rows = store.execute("SELECT key, text, spans, intent FROM examples")
        assert {key: to_utterance(*fields) for key, *fields in rows} == expected
        assert TOTALS.read(store).examples == len(expected)
        learned = Examples(store).changed(0, Examples(store).position)
        unlearned = "SELECT count(*) FROM examples WHERE held_out"
        assert len(learned) + store.value(unlearned) == len(expected)
        assert Checkpoints(state).read_served()[1].position == Examples(store).position
        repeats = "SELECT count(*) - count(DISTINCT example) FROM changes WHERE kind = 'added'"
        assert store.value(repeats) == 0
        return Counter(entry.kind for entry in history.read(store))


def consume(log, *options):
    with log.open("ab") as file:
        os.dup2(file.fileno(), 2)
    main(["consume", *map(str, options)])


@contextmanager
def forked_daemon(state, *options):
    """A real process, forked from one that has done the imports. They would take most of the run's time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.warmed", "tests.support.kafka", "tests.broker.cluster"])
    log = state.with_name("killed.log")
    log.write_bytes(b"")
    (process := context.Process(target=consume, args=(log, "--state", state, "--port", 0, *options))).start()
    try:
        _watch(lambda: "Listening on" in log.read_text() or not process.is_alive(), 120, step=0.01)
        assert "Listening on" in log.read_text(), log.read_text()
        yield psutil.Process(process.pid)
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL and "Traceback" not in log.read_text(), log.read_text()
    process.close()


def upset(cluster, topic, chance, kills_so_far):
    """Returns what it did. Every other restart is of a broker that was killed."""
    node = chance.choice(list(cluster.brokers))
    if kills_so_far % KILLS_A_RESTART == KILLS_A_LEADER_CHANGE:
        broker, is_kill = cluster.brokers[node], kills_so_far // KILLS_A_RESTART % 2
        broker.kill() if is_kill else broker.stop()
        broker.start()
        cluster.wait_for(topic, lambda partitions: all(len(each["isr_nodes"]) == 3 for each in partitions))
        return "brokers killed and restarted" if is_kill else "brokers stopped and restarted"
    number = chance.randrange(3)
    leader = cluster.leader_of(topic, number)
    cluster.lead_from(topic, number, chance.choice([each for each in cluster.brokers if each != leader]))
    return "leaders changed"


def kill_once(state, options, chance, send_some):
    """Its life is counted from its first commit or from its start, so that kills land in both."""
    with forked_daemon(state, *options) as daemon:
        before = _offsets(state)
        send_some()
        if aimed := chance.random() < SHARE_AIMED_AT_SWAPS:
            _wait_for_a_swap(daemon, state)
        elif chance.random() < 0.8:
            _watch(lambda: _offsets(state) != before, step=0.02)
        time.sleep(chance.uniform(0, 0.006 if aimed else LONGEST_LIFE_SECONDS))
        children = [each.pid for each in daemon.children()]
    wait_for(lambda: all(map(has_ended, children)), 20)
    check_served(state)
    return {
        "kills": 1,
        "kills after new events were stored": int(_offsets(state) != before),
        "kills aimed at a swap": int(aimed),
        "kills during a retrain": len(children),
    }


def run(state, topic, kills, seed, pause, tagger="linear", cluster=None):
    """Events keep arriving, and retrains keep starting, so a kill can land in any step.

    With a `cluster`, its leaders change and its brokers restart while that goes on.
    """
    chance, expected, pinned, moments = random.Random(seed), {}, {}, Counter()
    events = story(random.Random(seed), kills * EVENTS_A_KILL + 1000, expected, pinned)
    options, outbox, upsets = (*flags(topic), "--tagger", tagger), SimpleQueue(), []
    send(topic, islice(events, 500), partitions=3)

    def send_some():
        for event in islice(events, EVENTS_A_KILL):
            outbox.put(event)

    def slowly():
        while event := outbox.get():
            yield event
            time.sleep(LONGEST_LIFE_SECONDS / EVENTS_A_KILL / (1 + outbox.qsize() // EVENTS_A_KILL))

    with ThreadPoolExecutor(1) as sender, ThreadPoolExecutor(1) as operator:
        sending, began = sender.submit(send_to_topic, slowly(), topic, 3, lambda: None), time.monotonic()
        try:
            for number in range(kills):
                if cluster and number and not number % KILLS_A_LEADER_CHANGE:
                    upsets.append(
                        operator.submit(upset, cluster, topic, random.Random(chance.random()), number)
                    )
                busy = *options, "--policy", "every:1", "--batch", BATCH
                moments.update(kill_once(state, busy, chance, send_some))
                for task in (sending, *upsets):
                    assert not (task.done() and task.exception()), task.result()
                if not (number + 1) % 50:
                    print(f"{time.monotonic() - began:.0f} s: {dict(moments)}", flush=True)
        finally:
            outbox.put(None)
        sending.result()
        moments.update(each.result() for each in upsets)
    options += "--policy", "default", "--batch", 100
    with started("consume", state, *options) as daemon:  # To the broker, this is a batch that takes so long.
        daemon.wait_for(lambda: daemon.status()["examples"] == len(expected))
        daemon.process.send_signal(signal.SIGSTOP)
        send(topic, events)
        time.sleep(pause)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for(lambda: daemon.status()["examples"] == len(expected))
    with started("consume", state, *options, "--until-idle") as daemon:
        assert daemon.process.wait(600) == 0
    assert f1_on(slotstream.load(state), list(map(Event, expected.values()))) > 95
    pins = [each for of_one in pinned.values() for each in of_one]
    assert all(map(is_right, pins, slotstream.load(state).tag(each.text for each in pins)))
    status = daemon.status()
    assert [status[name] for name in ("pins", "lost_events", "truncations")] == [len(pins), 0, 0]
    return {"examples": len(expected), "pins": len(pins), **moments, **check_store(state, expected)}


def _offsets(state):
    with open_for_reading(state) as store:
        return sum(sum(cursor.offsets.values()) for cursor in kafka_cursors(store))


def _wait_for_a_swap(daemon, state):
    """Until a retrain has ended, the daemon has taken its model, and a checkpoint is begun."""
    children = wait_for(daemon.children)
    _watch(lambda: all(has_ended(each.pid) for each in children), 600, step=0.005)
    _watch(lambda: not (state / "retrain/model.safetensors").exists())
    folder = state / "checkpoints"
    changed_at = folder.stat().st_mtime_ns
    _watch(lambda: folder.stat().st_mtime_ns != changed_at, 1)  # A discarded retrain writes none.


def _watch(has_happened, seconds=3, step=0.001):
    """Closely, and not for long."""
    deadline = time.monotonic() + seconds
    while not has_happened() and time.monotonic() < deadline:
        time.sleep(step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pause", type=float, default=60, help="Seconds for which the daemon stalls once.")
    parser.add_argument("--tagger", default="linear")
    chosen = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name)) as brokers:
        replicated = brokers.create("kills", [1, 2, 3], [2, 3, 1], [3, 1, 2], min_insync_replicas=2)
        found = run(Path(name, "state"), replicated, cluster=brokers, **chosen)
    print("Nothing was lost:", found)
