"""The status page in Chromium."""

import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from slotstream.events import Event
from tests.support.helpers import DEMO, marked, need, started, wait_for, write_events

MARKUP = "<img src=x onerror=alert`1`>"


def chromium():
    need("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
    ]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def emulate(browser, width, scheme):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    state = shutil.copytree(trained, tmp_path_factory.mktemp("page") / "state")
    parcels = [Event(marked(f"track [{number}]({MARKUP})", MARKUP)) for number in range(1000, 1100)]
    write_events(state / "inbox.jsonl", parcels + DEMO[800:1000])
    environment = os.environ | {"SLOTSTREAM_TOKEN": "s3cret"}
    with started("consume", state, "--max-batch", 100, "--growth", 1.3, env=environment) as daemon:
        daemon.wait_for(
            lambda: daemon.status()["decisions"]["retrain"] and daemon.status()["examples"] == 1100
        )
        yield daemon


@pytest.fixture(scope="module")
def page(server):
    with chromium() as browser:
        browser.get(server.url)
        token = browser.find_element(By.ID, "token")
        wait_for(token.is_displayed, 20)
        assert not browser.find_element(By.TAG_NAME, "main").is_displayed()
        token.send_keys("s3cret\n")
        wait_for(lambda: texts(browser, "#slots td"), 20)
        browser.get_log("browser")  # Drops the refusals from before the token.
        yield browser


def texts(page, selector):
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def type_in(page, text):
    """The driver cannot type emoji, so only the last key is really pressed."""
    box = page.find_element(By.ID, "text")
    page.execute_script("arguments[0].value = arguments[1]", box, text[:-1])
    box.send_keys(text[-1])


def test_it_shows_scores_decisions_and_retrains(page, server):
    wait_for(lambda: texts(page, "#figures dd")[0].startswith(f"{server.status()['reservoir_f1']:.1f}"), 20)
    assert "the data has grown a lot" in texts(page, "#decisions td")
    assert "destination" in texts(page, "#slots td")
    for mark in ("path.reservoir", "path.interval", "path.floor", "path.live", "line.retrain"):
        assert texts(page, f"#chart {mark}"), mark


def test_slots_are_highlighted_at_the_right_characters(page):
    type_in(page, "🚕 a train from Oslo to Bergen")
    wait_for(lambda: texts(page, "#tagged") == ["🚕 a train from Osloorigin to Bergendestination"], 20)
    assert texts(page, "#tagged mark small") == ["origin", "destination"]
    assert re.search(r"Intent: \S+ \d\.\d\d · then \S+", texts(page, "#intent")[0])


def test_typed_text_and_label_names_stay_text(page):
    type_in(page, "track 1234")
    wait_for(lambda: texts(page, "#tagged mark small") == [MARKUP], 20)
    assert MARKUP in texts(page, "#slots td")
    assert MARKUP in texts(page, "#intent")[0]
    type_in(page, MARKUP)
    wait_for(lambda: "onerror" in texts(page, "#tagged")[0] and "1234" not in texts(page, "#tagged")[0], 20)
    assert not texts(page, "img")


def test_it_fits_a_phone_follows_the_colour_scheme_and_asks_no_other_host(page, server):
    backgrounds = set()
    for scheme in ("light", "dark"):
        emulate(page, 360, scheme)
        assert page.execute_script("return document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
    assert len(backgrounds) == 2
    asked = page.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert asked
    assert all(url.startswith(server.url) for url in asked)
    assert page.get_log("browser") == []
