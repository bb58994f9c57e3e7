"""Round the loop with the real Label Studio, in Chromium. See "Testing" in docs/label-studio.md."""

import io
import json
import os

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

import slotstream
from producer import tasks
from slotstream.events import Event, decode
from tests.consumer.label_studio import real
from tests.consumer.label_studio.story import AUDITED, MENDED, NEW, RECORDED, SKIPPED, TOLD
from tests.consumer.web.test_page import chromium
from tests.producer.test_tasks import task_of
from tests.support.helpers import cli, read, started, untimed, wait_for, write_events

PROGRAM = os.environ.get("LABEL_STUDIO_PROGRAM")
pytestmark = [
    pytest.mark.skipif(not PROGRAM, reason="set LABEL_STUDIO_PROGRAM to the `label-studio` program"),
    pytest.mark.external,
    pytest.mark.slow,
]
TOKEN, HEADINGS = "s3cret", "h1, h2, h3, h4, h5"
EDGES = """
const nodes = document.createTreeWalker(document.querySelector(".lsf-htx-richtext"), NodeFilter.SHOW_TEXT);
while (nodes.nextNode()) {
  const node = nodes.currentNode, at = node.data.indexOf(arguments[0]), range = new Range();
  if (at < 0) continue;
  range.setStart(node, at);
  range.setEnd(node, at + arguments[0].length);
  const box = range.getBoundingClientRect();
  return [box.left + 1, box.right - 1, box.top + box.height / 2].map(Math.round);
}
"""


class Labeller:
    def __init__(self, browser, url):
        self._browser, self._url = browser, url
        browser.set_window_size(1500, 1000)
        browser.execute_cdp_cmd("Network.enable", {})
        # For its tips, Label Studio's server would ask another host.
        browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["https://*", "*/heidi-tips*"]})
        browser.get(f"{url}/user/login/")
        browser.find_element(By.NAME, "email").send_keys(real.USER)
        browser.find_element(By.NAME, "password").send_keys(real.PASSWORD + "\n")
        wait_for(lambda: "login" not in browser.current_url)

    def open(self, path):
        self._browser.get(self._url + path)

    def sees(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(each => each.name || each.textContent)"
        )
        return wait_for(lambda: self._browser.execute_script(script, selector))

    def click(self, path):
        """By script, since a notice may lie over the button."""
        found = wait_for(lambda: self._browser.find_elements(By.XPATH, path))
        self._browser.execute_script("arguments[0].click()", found[0])

    def mark(self, word, slot):
        self.click(f"//span[contains(@class, 'lsf-label__text')][.='{slot}']")
        left, right, middle = self._browser.execute_script(EDGES, word)
        actions = ActionChains(self._browser)
        mouse = actions.w3c_actions.pointer_action
        mouse.move_to_location(left, middle).pointer_down().move_to_location(right, middle).pointer_up()
        actions.perform()


@pytest.fixture
def api(tmp_path_factory):
    with real.label_studio(PROGRAM, tmp_path_factory.mktemp("label-studio")) as client:
        yield client


@pytest.fixture
def browser():
    with chromium() as driver:
        yield driver


def test_a_mend_in_the_browser_changes_the_served_model(api, browser, linear, tmp_path):
    def call(method, path, **content):
        answer = api.request(method, "/api/" + path, **content)
        assert answer.is_success, answer.text
        return answer.content and answer.json()

    def sent(count):
        lines = backend.wait_for(lambda: len(found := inbox.read_bytes().splitlines()) >= count and found)
        assert untimed(map(decode, lines)) == TOLD[:count]

    def served(utterance):
        (guess,) = slotstream.load(linear).tag([utterance.text])
        return tuple((span.start, span.end, span.label) for span in guess.spans), guess.intent

    inbox, variables = linear / "inbox.jsonl", os.environ | {"SLOTSTREAM_TOKEN": TOKEN}
    wrong = write_events(tmp_path / "wrong.jsonl", [Event(AUDITED._replace(intent="book_table"), "a1")])
    cli("train", wrong, "--state", linear)
    file = io.BytesIO()
    audited = task_of(AUDITED, "it was book_table", stored=True, id="a1", holdout=False)
    tasks.write([task_of(NEW, "a new word", chosen=True), audited, task_of(SKIPPED)], "label-studio", file)
    assert served(MENDED) != MENDED[1:3]

    with (
        started("consume", linear),
        started("label-studio", linear, "--to", inbox, env=variables) as backend,
        real.recording(backend.url) as (url, posted),
    ):
        xml = cli("label-studio", "--state", linear, "--xml").stdout
        project = call("POST", "projects", json={"title": "Utterances", "label_config": xml})["id"]
        imported = call(
            "POST",
            f"projects/{project}/import?return_task_ids=1",
            files={"file": ("tasks.json", file.getvalue())},
        )
        new, audited, _ = imported["task_ids"]
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "any", "basic_auth_pass": TOKEN}
        call("POST", "ml", json={"project": project, "title": tasks.MODEL_NAME, "url": url, **login})
        (hook,) = call("GET", f"webhooks/?project={project}")
        call("PATCH", f"webhooks/{hook['id']}/", json={"headers": {"Authorization": f"Bearer {TOKEN}"}})

        labeller = Labeller(browser, str(api.base_url))
        labeller.open(f"/projects/{project}/data?labeling=1")
        assert labeller.sees(".htx-highlight") == ["Bergen"]  # After a character of two UTF-16 units.
        assert labeller.sees(".lsf-choice input:checked") == ["get_weather"]
        assert "a new word" in labeller.sees(HEADINGS)
        labeller.mark("overmorrow", "day")
        labeller.click("//button[@name='submit']")
        sent(1)
        backend.wait_for(lambda: served(MENDED) == MENDED[1:3])

        wait_for(lambda: "it was book_table" in labeller.sees(HEADINGS))
        assert labeller.sees(".lsf-choice input:checked") == [AUDITED.intent]
        labeller.click("//button[@name='submit']")
        sent(2)
        wait_for(lambda: "unsure" in labeller.sees(HEADINGS))
        labeller.click("//button[@aria-label='skip-task']")
        wait_for(lambda: any(each["body"].get("annotation", {}).get("was_cancelled") for each in posted))

        for kind in ("JSON", "JSON_MIN", "CSV"):
            export = tmp_path / kind
            export.write_bytes(api.get(f"/api/projects/{project}/export?exportType={kind}").content)
            first, second = (each for each in read(export) if isinstance(each, Event))
            assert [first, second] == [
                TOLD[0]._replace(id=None, labeller=None),
                TOLD[1]._replace(labeller=None),
            ]

        (mend,), (audit,) = (call("GET", f"tasks/{task}/annotations/") for task in (new, audited))
        intent_alone = [each for each in mend["result"] if each["type"] == "choices"]
        other = call("POST", f"tasks/{new}/annotations/", json={"result": mend["result"][:1] + intent_alone})
        sent(3)
        call("PATCH", f"annotations/{other['id']}/", json={"result": intent_alone})
        sent(4)
        for annotation, count in ((audit, 4), (other, 5), (mend, 6)):
            call("DELETE", f"annotations/{annotation['id']}/")
            sent(count)
        call("DELETE", f"tasks/{audited}/")
        wait_for(lambda: posted[-1]["body"].get("action") == "TASKS_DELETED")
        backend.wait_for(
            lambda: "Nothing stored" in cli("examples", "--state", linear, "--text", NEW.text).output
        )
        assert AUDITED.intent in cli("examples", "--state", linear, "--text", AUDITED.text).stdout
        assert TOKEN not in backend.log.read_text()

    if os.environ.get("LABEL_STUDIO_RECORD"):
        firsts = {json.dumps(each, ensure_ascii=False): None for each in posted}
        RECORDED.write_text("".join(f"{line}\n" for line in firsts), "utf-8")
