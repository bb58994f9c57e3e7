"""Kill the daemon at random moments, and check that nothing is lost: `python -m tests.kills`."""

import argparse
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import slotstream
from consumer.store import history
from consumer.store.database import open_for_reading
from consumer.store.examples import Examples, to_utterance
from consumer.store.records import TOTALS
from producer.replay import paced, send_to_topic
from slotstream.broker import Topic
from slotstream.checkpoints import Checkpoints
from slotstream.events import Event
from slotstream.scoring import is_right
from tests.broker import Broker
from tests.support.helpers import DEMO, children_of, f1_on, has_ended, started, wait_for

EVENTS_A_KILL = 200
SHARE_AIMED_AT_SWAPS = 0.2  # A swap is too brief to hit by chance.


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


def run(state, topic, kills, seed, pause, tagger="linear"):
    """Events keep arriving, and retrains keep starting, so a kill can land in any step."""
    chance, expected, pinned, moments = random.Random(seed), {}, {}, Counter()
    events = story(random.Random(seed), (kills + 1) * EVENTS_A_KILL, expected, pinned)
    options = "--bootstrap-servers", topic.servers, "--topic", topic.name, "--tagger", tagger
    send_to_topic([], topic, 3, lambda: None)
    for _ in range(kills):
        with started("consume", state, *options, "--policy", "every:1", "--batch", 20) as daemon:
            part = paced([next(events) for _ in range(EVENTS_A_KILL)], 300)
            (sender := threading.Thread(target=send_to_topic, args=(part, topic, 3, lambda: None))).start()
            if aimed := chance.random() < SHARE_AIMED_AT_SWAPS:
                _wait_for_a_swap(daemon)
            time.sleep(chance.uniform(0, 0.006 if aimed else 1))
            children = children_of(daemon.process.pid)
            daemon.process.kill()
            assert daemon.process.wait() == -signal.SIGKILL
            sender.join()
        daemon.log.unlink()
        wait_for(lambda children=children: all(map(has_ended, children)), 20)
        moments.update({"kills aimed at a swap": int(aimed), "kills during a retrain": len(children)})
        check_served(state)
    options += "--policy", "default", "--batch", 100
    with started("consume", state, *options) as daemon:  # To the broker, this is a batch that takes so long.
        daemon.wait_for(lambda: daemon.status()["examples"] == len(expected))
        daemon.process.send_signal(signal.SIGSTOP)
        send_to_topic(events, topic, 3, lambda: None)
        time.sleep(pause)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for(lambda: daemon.status()["examples"] == len(expected))
    with started("consume", state, *options, "--until-idle") as daemon:
        assert daemon.process.wait(600) == 0
    assert f1_on(slotstream.load(state), list(map(Event, expected.values()))) > 95
    pins = [each for of_one in pinned.values() for each in of_one]
    assert all(map(is_right, pins, slotstream.load(state).tag(each.text for each in pins)))
    assert daemon.status()["pins"] == len(pins)
    return {"examples": len(expected), "pins": len(pins), **moments, **check_store(state, expected)}


def _wait_for_a_swap(daemon):
    """Until a retrain has ended, the daemon has taken its model, and a checkpoint is begun."""
    children = daemon.wait_for(lambda: children_of(daemon.process.pid))
    while not all(map(has_ended, children)):
        time.sleep(0.001)
    _watch(lambda: not (daemon.state / "retrain/model.safetensors").exists())
    folder = daemon.state / "checkpoints"
    changed_at = folder.stat().st_mtime_ns
    _watch(lambda: folder.stat().st_mtime_ns != changed_at)


def _watch(has_happened):
    """Closely, and not for long: a discarded retrain writes no checkpoint."""
    deadline = time.monotonic() + 3
    while not has_happened() and time.monotonic() < deadline:
        time.sleep(0.001)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pause", type=float, default=330, help="Seconds for which the daemon stalls once.")
    parser.add_argument("--tagger", default="linear")
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        found = run(Path(name, "state"), Topic(broker.servers, "kills"), **vars(parser.parse_args()))
    print("Nothing was lost:", found)
