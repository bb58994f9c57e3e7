"""Tasks, through what each tool does to them, and back into events."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from producer import readers, tasks
from producer.tasks import Task
from slotstream.events import Event, Skipped
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance
from tests.support.helpers import marked, read

NAMES = st.sampled_from(["city", "date", "città", "a b", "<&>"])


def task_of(utterance, reason="unsure", stored=False, **notes):
    spans = [PredictedSpan(*span, utterance.text[span.start : span.end], 0.5) for span in utterance.spans]
    guess = Prediction(utterance.text, spans, utterance.intent, 0.75, 3, expects=utterance.expects)
    return Task(guess, reason, stored, **notes)


@st.composite
def events(draw):
    text, spans = "", []
    for _ in range(draw(st.integers(1, 4))):
        text += draw(st.sampled_from(["", " ", "  ", "\n", ", "]))
        word = draw(st.text('aZ7İ🚕𝒳上ि"[\\', min_size=1, max_size=4))
        if draw(st.booleans()):
            spans.append(Span(len(text), len(text) + len(word), draw(NAMES)))
        text += word
    expects = tuple(sorted(draw(st.sets(NAMES, max_size=2))))
    utterance = Utterance(
        "go " + text, tuple(Span(a + 3, b + 3, c) for a, b, c in spans), draw(st.none() | NAMES)
    )
    chosen = draw(st.booleans())
    return Event(
        utterance._replace(expects=expects),
        draw(st.sampled_from([None, "007", "a/1", "9" * 30])),
        holdout=not chosen and draw(st.booleans()),
        chosen=chosen,
    )


def written(tool, *given):
    file = io.BytesIO()
    assert tasks.write(given, tool, file, ["city"], ["book", "cancel"]) == len(given)
    return (
        json.loads(file.getvalue())
        if tool == "label-studio"
        else list(map(json.loads, file.getvalue().splitlines()))
    )


def label_studio_json(task):
    return json.dumps([task | {"id": 41, "annotations": [{"result": task["predictions"][0]["result"]}]}])


def label_studio_row(task):
    row = task["data"] | {"id": 41, "annotation_id": 5}
    for result in task["predictions"][0]["result"]:
        if result["type"] == "labels":
            row.setdefault("slots", []).append(result["value"])
        else:
            row["intent"] = result["value"]["choices"][0]
    return row


def label_studio_csv(task):
    row, file = label_studio_row(task), io.StringIO()
    cells = [json.dumps(value) if isinstance(value, list | dict) else value for value in row.values()]
    csv.writer(file, lineterminator="\n").writerows([row, cells])
    return file.getvalue()


def from_doccano(task, **changes):
    return json.dumps({"id": 41} | task | {"Comments": []} | changes)


def from_prodigy(task, view="blocks", **changes):
    return json.dumps(task | {"_view_id": view, "answer": "accept"} | changes)


EXPORTS = [
    ("label-studio", label_studio_json),
    ("label-studio", lambda task: json.dumps([label_studio_row(task)])),
    ("label-studio", label_studio_csv),
    ("doccano", from_doccano),
    ("prodigy", from_prodigy),
]
TAXI = marked("🚕 to [Bergen](city) now", "book")


@pytest.fixture(scope="module")
def back(tmp_path_factory):
    path = tmp_path_factory.mktemp("tasks") / "export"

    def back(export, **how):
        path.write_text(export)
        (content,) = read(path, **how)
        return content

    return back


@pytest.mark.parametrize(("tool", "exported"), EXPORTS)
@settings(max_examples=40)
@given(event=events())
def test_a_confirmed_guess_comes_back_as_its_event(back, tool, exported, event):
    (task,) = written(tool, task_of(event.utterance, id=event.id, holdout=event.holdout, chosen=event.chosen))
    assert back(exported(task), finished=True) == event


@pytest.mark.parametrize(("tool", "exported"), EXPORTS)
def test_nothing_that_a_task_carries_is_reported_as_unread(tmp_path, tool, exported):
    (tmp_path / "export").write_text(exported(*written(tool, task_of(TAXI, id="a"))))
    rows = readers.read([str(tmp_path / "export")], finished=True)
    assert [row.content.id for row in rows] == ["a"]
    assert tool in rows.notes.formats
    assert rows.notes.remarks() == []


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("tool", tasks.TOOLS)
def test_tasks_that_no_tool_has_seen_teach_nothing(back, tool, finished):
    assert back(json.dumps(written(tool, task_of(TAXI))), finished=finished) == Skipped("not annotated")


@pytest.mark.parametrize("tool", tasks.TOOLS)
@pytest.mark.parametrize("count", [0, 3])
def test_each_task_shows_its_reason_and_what_was_asked(tool, count):
    records = written(tool, *[task_of(TAXI._replace(expects=("city",)), "a rare slot")] * count)
    shown = [record.get("data", record.get("meta", record))["reason"] for record in records]
    assert shown == ["a rare slot · the assistant had asked for: city"] * count


def test_doccano_is_believed_only_where_somebody_changed_the_guess(back):
    (task,) = written("doccano", task_of(TAXI))
    assert task["entities"] == [[6, 12, "city"]]
    assert "--finished" in back(from_doccano(task)).reason
    assert back(from_doccano(task, cats=["cancel"])).utterance == TAXI._replace(intent="cancel")
    assert back(from_doccano(task, entities=[])).utterance == TAXI._replace(spans=())
    assert back(from_doccano(task, entities=[[13, 16, "date"]])).utterance.spans == (Span(12, 15, "date"),)
    assert back(from_doccano(task, entities=[[13, 17, "date"]])).code == "span_range"
    # In the file of a member who has not begun.
    assert back(from_doccano(task, entities=[], cats=[])) == Skipped("not annotated")


def test_a_doccano_project_for_spans_alone_confirms_no_other_guess(back):
    (task,) = written("doccano", task_of(TAXI))
    assert isinstance(back(from_doccano(task, label=task["entities"])), Skipped)
    assert back(from_doccano(task, label=[[13, 16, "date"]])).utterance == marked("🚕 to Bergen [now](date)")


def test_prodigy_confirms_only_what_its_interface_showed(back):
    (task,) = written("prodigy", task_of(TAXI))
    assert back(from_prodigy(task, "ner_manual")).utterance == TAXI._replace(intent=None)
    assert back(from_prodigy(task, "choice")).utterance == TAXI._replace(spans=None)
    assert back(from_prodigy(task, answer="ignore")) == Skipped("not accepted")


@settings(max_examples=40)
@given(events())
def test_prodigys_tokens_cover_the_text_and_end_where_spans_do(event):
    (task,) = written("prodigy", task_of(event.utterance))
    tokens = task["tokens"]
    assert "".join(token["text"] + " " * token["ws"] for token in tokens).split() == task["text"].split()
    for span in task["spans"]:
        assert (tokens[span["token_start"]]["start"], tokens[span["token_end"]]["end"]) == (
            span["start"],
            span["end"],
        )


def test_the_labelling_xml_has_the_names_that_the_tasks_use():
    view = ElementTree.fromstring(tasks.labelling_xml(["city", '<"&>'], ["book"]))
    (task,) = written("label-studio", task_of(TAXI))
    for result in task["predictions"][0]["result"]:
        control = view.find(f"*[@name='{result['from_name']}']")
        assert (control.tag.lower(), control.get("toName")) == (result["type"], result["to_name"])
    assert [label.get("value") for label in view.iter("Label")] == ['<"&>', "city"]
