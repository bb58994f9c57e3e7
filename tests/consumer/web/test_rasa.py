"""`POST /model/parse`."""

import logging

import httpx
import pytest

import slotstream
from consumer.status import FolderReports
from consumer.web import rasa
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving
from slotstream.utterance import PredictedSpan, Prediction, RankedIntent
from tests.support.helpers import cli

TOKEN = "s3cret-token"
# As Rasa 3.6.21 sent it, with `token` under `nlu` in its endpoints.yml.
RECORDED_HEADERS = {
    "Accept": "*/*",
    "User-Agent": "Python/3.10 aiohttp/3.9.5",
    "Content-Type": "application/json",
}
RECORDED_BODY = b'{"token": "s3cret-token", "text": "fly from Oslo to Rome", "message_id": "u1"}'
TRIP = '  - fly from [{}]{{"entity": "city", "role": "from"}} to [{}]{{"entity": "city", "role": "to"}}\n'
CITIES = "Oslo", "Bergen", "Rome", "Paris", "Lima"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasa")
    trips = "".join("  " + TRIP.format(a, b) for a in CITIES for b in CITIES if a != b)
    orders = "".join(f"    - where is order [{number}](order.id)\n" for number in range(100, 120))
    intents = (
        f"- intent: {name}\n  examples: |\n{lines}" for name, lines in (("book", trips), ("track", orders))
    )
    (folder / "nlu.yml").write_text("nlu:\n" + "".join(intents))
    cli("train", folder / "nlu.yml", "--state", state := folder / "state", "--tagger", "linear")
    service = Service(FolderReports(state), list)
    service.serve(slotstream.load(state))
    with serving(service, Access(token=TOKEN)) as address:
        yield address


def parse(url, text, path=""):
    sent = {"text": text, "token": TOKEN}
    return httpx.post(f"{url}{path}/model/parse", json=sent, timeout=120).raise_for_status().json()


def names(entities):
    return [(each["entity"], each.get("role"), each.get("group")) for each in entities]


def test_a_real_bots_request_is_answered(url):
    answer = httpx.post(
        f"{url}/model/parse", content=RECORDED_BODY, headers=RECORDED_HEADERS, timeout=120
    ).json()
    assert (answer["text"], answer["intent"]) == ("fly from Oslo to Rome", answer["intent_ranking"][0])
    assert [each["name"] for each in answer["intent_ranking"]][-2:] == ["book", "track"]
    assert names(answer["entities"]) == [("city", "from", None), ("city", "to", None)]
    assert [(e["start"], e["end"], e["value"]) for e in answer["entities"]] == [
        (9, 13, "Oslo"),
        (17, 21, "Rome"),
    ]


def test_a_dot_is_no_role_unless_the_slots_or_the_path_say_so(url):
    assert names(parse(url, "where is order 105")["entities"]) == [("order.id", None, None)]
    assert names(parse(url, "where is order 105", "/roles/id,to")["entities"]) == [("order", "id", None)]
    assert names(parse(url, "fly from Oslo to Rome", "/roles/none")["entities"])[0] == (
        "city.from",
        None,
        None,
    )


def test_the_token_comes_in_three_ways_and_reaches_no_log_or_answer(url, caplog):
    caplog.set_level(logging.DEBUG)
    for client in "httpx", "httpcore":
        caplog.set_level(logging.ERROR, client)
    caplog.handler.setLevel(logging.DEBUG)
    hi, bearer = {"text": "hi"}, {"Authorization": f"Bearer {TOKEN}"}
    for status, path, options in [
        (200, "/model/parse", {"json": hi | {"token": None}, "params": {"token": TOKEN}}),
        (200, "/model/parse", {"json": hi, "headers": bearer}),
        (422, "/model/parse", {"json": {"token": TOKEN}}),
        (401, "/model/parse", {"json": hi}),
        (401, "/model/parse", {"json": {"text": "/greet", "token": TOKEN + "é"}}),
        (401, "/model/parse", {"content": b"[", "params": {"token": ""}}),
        (401, "/roles/to/model/parse", {"json": hi | {"token": [TOKEN]}}),
        (401, "/v1/tag", {"json": {"texts": [], "token": TOKEN}, "params": {"token": TOKEN}}),
    ]:
        answer = httpx.post(url + path, timeout=120, **options)
        assert (answer.status_code, TOKEN in answer.text) == (status, False), options
    assert TOKEN not in caplog.text + httpx.get(f"{url}/metrics", headers=bearer).text


def test_a_buttons_payload_is_taken_at_its_word(url):
    answer = parse(url, '/inform@0.5{"city": ["Oslo", "Rome"], "seats": 2}')
    assert answer["intent"] == {"name": "inform", "confidence": 0.5}
    assert [(e["entity"], e["value"]) for e in answer["entities"]] == [
        ("city", "Oslo"),
        ("city", "Rome"),
        ("seats", 2),
    ]
    assert parse(url, "/restart")["intent"] == {"name": "restart", "confidence": 1}
    for typed in "/ 2", "/or to Oslo", "/inform{broken}", '/inform{"n": 1e999}':
        assert parse(url, typed)["intent_ranking"][-1]["name"] in ("book", "track")


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        ("city.to city", ("city", "to", None)),
        ("a.b.to a.b.from", ("a.b", "to", None)),
        ("fromloc.city_name fromloc.airport city_name", ("fromloc.city_name", None, None)),
        ("topping#1 topping#2", ("topping", None, "1")),
        ("city.to#2 city.to#1 city.from", ("city", "to", "2")),
        ("room#number", ("room#number", None, None)),
        ("c# c", ("c#", None, None)),
        (".net .com", (".net", None, None)),
    ],
)
def test_the_first_slot_among_the_others(slots, expected):
    span = PredictedSpan(0, 3, slots.split()[0], "NYC", 0.9, canonical="New York")
    answer = rasa.answer(Prediction("NYC", [span]), slots.split())
    assert names(answer["entities"]) == [expected]
    assert (answer["entities"][0]["value"], answer["intent"]["name"]) == ("New York", None)


@pytest.mark.parametrize(
    ("intent", "confidence", "flagged", "expected"),
    [
        ("book", 0.9, False, ["book"]),
        ("book", 0.9, True, ["nlu_fallback", "book"]),
        ("book", 0.2, False, ["nlu_fallback", "book"]),
        ("out_of_scope", 0.9, True, ["out_of_scope"]),
    ],
)
def test_the_fallback_heads_the_ranking(intent, confidence, flagged, expected):
    ranking = [RankedIntent(intent, confidence)]
    answer = rasa.answer(Prediction("", [], intent, confidence, 1, flagged, intent_ranking=ranking), [])
    assert [each["name"] for each in answer["intent_ranking"]] == expected
    assert answer["intent"]["name"] == expected[0]
