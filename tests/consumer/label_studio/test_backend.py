"""`slotstream label-studio`, asked as Label Studio asks."""

import json
import os
import re
import shutil
from contextlib import closing
from itertools import count

import httpx
import pytest

import slotstream
from consumer.label_studio import interface
from consumer.label_studio.requests import MAX_BODY_BYTES, MAX_TASKS
from consumer.sources.kafka import KafkaSource
from producer import tasks
from slotstream.events import decode
from tests.broker import free_port
from tests.consumer.label_studio.story import AUDITED, NEW, RECORDED, TOLD
from tests.producer.test_tasks import task_of
from tests.support import kafka
from tests.support.helpers import (
    COMMAND,
    DEMO,
    ROOT,
    Daemon,
    cli,
    marked,
    running,
    started,
    untimed,
    write_events,
)

pytestmark = pytest.mark.slow
TOKEN = "s3cret"
WITH_TOKEN = os.environ | {"SLOTSTREAM_TOKEN": TOKEN}
XML = """<View>
  <Text name="context" value="$before"/><Labels name="aside" toName="elsewhere"><Label value="day"/></Labels>
  <Text name="said" value="$utterance"/>
  <Labels name="when" toName="said"><Label value="time"/></Labels>
  <Labels name="where" toName="said"><Label value="Town" alias="city"/></Labels>
  <Choices name="mood" toName="said"><Choice value="calm"/></Choices>
  <Choices name="Intent" toName="said"><Choice value="get_weather"/></Choices>
</View>"""
PROJECT = {"id": 7, "created_at": "2027-01-01T00:00:00Z", "label_config": XML}
NUMBERS = count(1000)


def recorded():
    return [json.loads(line) for line in RECORDED.read_text("utf-8").splitlines()]


def results(utterance, **controls):
    """As the page saves them."""
    found = tasks.as_prediction(task_of(utterance).guess)["result"]
    found = [each | {"from_name": "where" if each["type"] == "labels" else "Intent"} for each in found]
    found += [{"from_name": name, "value": {"choices": [choice]}} for name, choice in controls.items()]
    return [each | {"to_name": "said"} for each in found]


def guess_of(state, text):
    (guess,) = slotstream.load(state).tag([text])
    assert guess.spans
    return [each["value"] for each in tasks.as_prediction(guess)["result"]]


def made(utterance, **more):
    annotation = {"id": next(NUMBERS), "completed_by": 3, "result": results(utterance)} | more
    task = {"id": annotation["id"], "data": {"before": "Oslo?", "utterance": utterance.text}}
    return {"action": "ANNOTATION_CREATED", "project": PROJECT, "annotation": annotation, "task": task}


def deleted(hook):
    return {
        "action": "ANNOTATIONS_DELETED",
        "project": PROJECT,
        "annotations": [{"id": hook["annotation"]["id"]}],
    }


class Backend:
    def __init__(self, daemon, file=None):
        self.daemon, self.file = daemon, file

    def post(self, path, body, status=200):
        answer = httpx.post(self.daemon.url + path, json=body, auth=("any", TOKEN), timeout=120)
        assert answer.status_code == status, answer.text
        return answer.json()

    def tell(self, hook, status=200):
        """The events that were in the file by the time of the answer."""
        before = self.file.stat().st_size
        self.post("/webhook", hook, status)
        return untimed(map(decode, self.file.read_bytes()[before:].splitlines()))


@pytest.fixture(scope="module")
def backend(trained_linear, tmp_path_factory):
    state = shutil.copytree(trained_linear, tmp_path_factory.mktemp("backend") / "state")
    file = state.with_name("labels.jsonl")
    with started("label-studio", state, "--to", file, env=WITH_TOKEN) as daemon:
        yield Backend(daemon, file)


def test_what_the_real_label_studio_asked_is_answered_and_learned(backend, linear):
    events, guessed = [], {}
    for path, body in map(dict.values, recorded()):
        if path == "/webhook":
            events += backend.tell(body)
        elif path == "/setup":
            version = backend.post(path, body)["model_version"]
        else:
            for task, answer in zip(body["tasks"], backend.post(path, body)["results"], strict=True):
                assert answer["model_version"] == version
                guessed[task["data"]["text"]] = [each["value"] for each in answer["result"]]
    assert events == TOLD
    assert guessed[NEW.text] == guess_of(backend.daemon.state, NEW.text)
    assert guessed[AUDITED.text] == [result["value"] for result in results(AUDITED)]
    cli("train", backend.file, "--state", linear)
    assert "Nothing stored" in cli("examples", "--state", linear, "--text", NEW.text).output
    assert AUDITED.intent in cli("examples", "--state", linear, "--text", AUDITED.text).stdout
    assert not re.search(f"{TOKEN}|Bergen|ferns", backend.daemon.log.read_text())


def test_guesses_have_the_xmls_own_names_and_only_its_labels(backend):
    texts = ["🚕 what's the weather in Bergen tomorrow", "x" * 20_001, None]
    asked = {"label_config": XML, "tasks": [{"data": {"utterance": text}} for text in texts]}
    first, *others = backend.post("/predict", asked)["results"]
    assert [(each["from_name"], each["to_name"], each["value"]) for each in first["result"]] == [
        ("where", "said", {"start": 24, "end": 30, "text": "Bergen", "labels": ["city"]}),
        ("Intent", "said", {"choices": ["get_weather"]}),
    ]
    assert [each["result"] for each in others] == [[], []]
    assert "does not offer `day`" in backend.daemon.log.read_text()


def test_an_audits_task_keeps_its_proposed_mend(backend):
    mend = marked("what's the weather in [Bergen](time)")
    data = {"utterance": mend.text, "slotstream": {"stored": True}}
    task = {"data": data, "predictions": [tasks.as_prediction(task_of(mend).guess)]}
    (answer,) = backend.post("/predict", {"label_config": XML, "tasks": [task]})["results"]
    assert [(each["from_name"], each["value"]["labels"]) for each in answer["result"]] == [("when", ["time"])]


def test_another_question_is_no_intent_and_no_marks_mean_no_slots(backend):
    said = marked("good morning")
    (event,) = backend.tell(made(said, result=results(said, mood="calm")))
    assert (event.utterance, event.labeller) == (said._replace(spans=()), "label-studio:3")


def test_a_stored_text_is_corrected_and_outlives_its_annotation(backend):
    hook = made(mend := DEMO[0].utterance._replace(intent="get_weather"))
    (event,) = backend.tell(hook)
    assert (event.id, event.utterance) == (None, mend)
    assert backend.tell(deleted(hook)) == []


def test_a_correction_from_elsewhere_outlives_the_annotation(backend, tmp_path):
    (event,) = backend.tell(hook := made(marked("sleet in [Narvik](city)")))
    fix = event._replace(utterance=event.utterance._replace(intent="get_weather"), labeller="ann")
    cli("train", write_events(tmp_path / "fix.jsonl", [event, fix]), "--state", backend.daemon.state)
    assert backend.tell(deleted(hook)) == []


def test_skips_repeats_and_copies_of_guesses_are_no_labels(backend):
    said = marked("rain in [Oslo](city)")
    assert backend.tell(made(said, was_cancelled=True)) == []
    copy, imported = (
        made(said, parent_prediction=4),
        made(said, completed_by={"id": 2, "email": "a@example.com"}),
    )
    both = {name: [copy[name], imported[name]] for name in ("annotation", "task")}
    (event,) = backend.tell({"action": "ANNOTATIONS_CREATED", "project": PROJECT} | both)
    assert event.labeller == "label-studio:a@example.com"
    assert backend.tell(imported) == []
    imported["annotation"]["was_cancelled"] = True
    (deletion,) = backend.tell(imported | {"action": "ANNOTATION_UPDATED"})
    assert (deletion.id, deletion.deleted) == (event.id, True)


@pytest.mark.parametrize("action", ["ANNOTATION_CREATED", "ANNOTATIONS_DELETED", "START_TRAINING"])
def test_a_webhook_without_its_annotation_changes_nothing(backend, action):
    assert backend.tell({"action": action}) == []
    assert (f"{action} came without" in backend.daemon.log.read_text()) == action.startswith("ANNOTATION")


def test_an_annotation_that_cannot_be_learned_is_named_and_not_quoted(backend):
    overlapping = results(marked("to [Ulan Bator](city)")) + results(marked("to [Ulan](city) Bator"))
    hook = made(marked("to Ulan Bator"), result=overlapping)
    assert backend.tell(hook, 422) == []
    log = backend.daemon.log.read_text()
    assert re.search(f"task {hook['task']['id']} is not learned: .*overlap", log)
    assert "Ulan" not in log


def test_requests_past_the_limits_are_refused(backend):
    many = {"label_config": XML, "tasks": [{"data": {}}] * (MAX_TASKS + 1)}
    assert str(MAX_TASKS) in backend.post("/predict", many, 422)["detail"]
    assert str(MAX_BODY_BYTES) in backend.post("/webhook", "x" * MAX_BODY_BYTES, 413)["detail"]
    assert "does not parse" in backend.post("/setup", {"schema": "<View>"}, 422)["detail"]


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<!DOCTYPE View [<!ENTITY a "b">]><View>&a;</View>', "DOCTYPE"),
        ('<View><Image name="i" value="$i"/><Labels name="l" toName="i"/></View>', "needs"),
        (" " * interface.MAX_XML_CHARACTERS + XML, "limit"),
    ],
    ids=["entity", "image", "long"],
)
def test_an_xml_that_cannot_be_used_says_why(xml, cause):
    with pytest.raises(interface.BadInterface, match=cause):
        interface.parse(xml)


def test_only_the_token_opens_it(backend):
    def status(**given):
        return httpx.get(f"{backend.daemon.url}/health", timeout=120, **given).status_code

    assert status(auth=("any", TOKEN)) == status(headers={"Authorization": f"Bearer {TOKEN}"}) == 200
    assert status() == status(auth=(TOKEN, "wrong")) == status(headers={"Authorization": "Basic ="}) == 401
    assert httpx.post(f"{backend.daemon.url}/webhook", json=made(NEW), timeout=120).status_code == 401


def test_it_does_not_start_without_a_destination_or_open_to_others(trained_linear, tmp_path):
    command = "label-studio", "--state", trained_linear
    assert "say where" in cli(*command, status=2).output
    assert "others can reach" in cli(*command, "--to", tmp_path / "a", "--host", "0.0.0.0", status=1).output


def test_what_could_not_be_delivered_waits_and_outlives_a_kill(linear, tmp_path):
    file = tmp_path / "labels.jsonl"
    first, second = made(marked("to [Oslo](city)")), made(marked("to [Rome](city)"))

    with started("label-studio", linear, "--to", file) as daemon:
        for foreign in ({"Origin": "http://example.com"}, {"Host": "example.com"}):
            assert (
                httpx.post(f"{daemon.url}/webhook", json=first, headers=foreign, timeout=120).status_code
                == 403
            )
        file.unlink()
        file.mkdir()
        Backend(daemon).post("/webhook", first, 503)
        file.rmdir()
        daemon.wait_for(lambda: "Delivered 1" in daemon.log.read_text())
        oslo = decode(file.read_bytes())
        file.unlink()
        file.mkdir()
        Backend(daemon).post("/webhook", second, 503)
    file.rmdir()
    with started("label-studio", linear, "--to", file) as daemon:
        assert decode(file.read_bytes()).utterance.text == "to Rome"
        (deletion,) = Backend(daemon, file).tell(deleted(first))
        assert (deletion.id, deletion.deleted) == (oslo.id, True)


def test_guesses_can_come_from_a_server_and_events_go_to_kafka(linear, topic, tmp_path):
    port, log = free_port(), tmp_path / "log"
    with started("serve", linear, env=WITH_TOKEN) as replica:
        command = COMMAND, "label-studio", "--url", replica.url, "--port", port, *kafka.flags(topic)
        with running(*command, log=log, env=WITH_TOKEN, cwd=tmp_path) as process:
            backend = Backend(Daemon(process, linear, port, log))
            backend.daemon.wait_for(lambda: "Listening on" in log.read_text())
            asked = {"label_config": XML, "tasks": [{"data": {"utterance": NEW.text}}]}
            (answer,) = backend.post("/predict", asked)["results"]
            assert [each["value"] for each in answer["result"]] == guess_of(linear, NEW.text)
            backend.post("/webhook", hook := made(NEW))
            backend.post("/webhook", deleted(hook))
    with closing(KafkaSource(topic, topic.name)) as source:
        labelled, deletion = kafka.contents(kafka.drained(source))
    assert (labelled.utterance, deletion.id, deletion.deleted) == (NEW, labelled.id, True)


def test_the_manuals_xml_is_the_one_that_is_printed(trained_linear):
    (shown,) = re.findall(
        r"```xml\n(.*?)\n```", (ROOT / "docs/label-studio.md").read_text("utf-8"), re.DOTALL
    )
    assert shown == tasks.labelling_xml(["city", "day"], ["book_table", "get_weather"])
    printed = interface.parse(cli("label-studio", "--state", trained_linear, "--xml").stdout)
    offered = {f"slot:{name}" for name in printed.slots[0].labels} | {
        f"intent:{name}" for name in printed.intent.labels
    }
    assert offered == {label for event in DEMO[:800] for label in event.utterance.labels}
