"""The manual's commands do what it says, and its links and lists are whole."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

from slotstream.cli import COMMANDS
from slotstream.cli.lookup import find
from slotstream.taggers import Recipe
from tests.broker import free_port
from tests.support.helpers import ROOT, Daemon, cli_json, need, running
from tests.support.s3 import S3

FIRST = ROOT / "docs/getting-started.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = re.compile(r"python3 -m venv|docker compose|sudo ")  # See test_install.py and test_deployment.py.
SMALL = {"SLOTSTREAM_EPOCHS": "1", "SLOTSTREAM_ENCODER": Recipe.encoder}
QUICKER = {"policy": {"SLOTSTREAM_TAGGER": "linear"}, "taggers": SMALL, "choosing": SMALL, "scaling": SMALL}
PRINTED = {
    "README": [r"fly to \[Bergen\]\(destination\)", r"Examples +21\d\d,"],
    "answers": [r'"out_of_scope": false', r'"out_of_scope": true', r"\[Bergen\]\(origin\)"],
    "choosing": [r"Tagger +transformer", r"Examples +3,"],
    "formats": [r"Events: 3 written", r"Events: 21\d\d written"],
    "http": [r'"label":"city","value":"Oslo"'],
    "labelling": [
        r"Suggested 3 of 5 texts",
        r"3 added",
        r"labelled in two ways",
        r"may be get_weather, not set_alarm",
    ],
    "lists": [
        r'"canonical": ?"New York"',
        r"destination: New York = NYC",
        r"\[QX123456\]\(booking\)",
        r"1 events about list values",
    ],
    "mistakes": [
        r"Wake me for \[the ferry\]\(task\)! +→ set_reminder",
        r"Removed 1 pins",
        r"(?s)by vendor-3.*earlier: call Ada +→ call.*by ann",
        r"Renamed the slot day to date",
        r"\[tomorrow\]\(date\)",
        r"The slot day has its name back",
        r"1 examples have their earlier labels",
        *["Forgot 1 examples"] * 2,
        r"Forgot 501 examples",
        r"Forgot 2 examples",
        r"Serving version 1, held",
        r"Forgot 1\d\d examples",
        r"Learning goes on from version",
    ],
    "operations": [r"Copied state to backups/monday"],
    "suspects": [
        r"`\w+` is now `\w+` in \d+% of \d+ events",
        r"Accepted [1-5] suspects",
        r"Discarded 2\d\d suspects",
    ],
    "policy": [
        r"Test set +F1",
        r"test F1",
        r"default, ε = 1 +9\d\.\d",
        r"default, ε = 4 +9\d\.\d",
        r"always +\d+\.\d +0\.0",
    ],
    "rasa": [r'"entity":"city","start":0,"end":4,"value":"Oslo"'],
    "tagging": [r'"user": 7, "text": "Oslo weather","predicted"', r"Wrote \d+ messages"],
    "scaling": [r"Training on this machine", r"Ensemble +3 folds"],
    "settings": [r"Examples +21\d\d,"],
    "taggers": [r"Tagger +transformer", r"\('origin', 'Oslo'\)"],
}
"""What each page's commands must print, in this order."""
DAEMON = "slotstream consume --state state"


def blocks(page):
    found = re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [(language, code) for language, code in found if not NOT_RUN.search(code)]


class Reader:
    """Types each block in turn, with a terminal of its own for each server, and answers yes."""

    def __init__(self, folder, broker, stack, variables):
        self._folder, self._stack, self._daemon, self._sent = folder, stack, None, 0
        self._ports = {"consume": free_port(), "serve": free_port()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self._options = {"cwd": folder, "env": os.environ | {"PATH": path, **variables}}
        self._addresses = {
            "localhost:9092": broker.servers,
            "localhost:8750": f"localhost:{self._ports['consume']}",
            "head:10001": f"127.0.0.1:{free_port()}",  # Nothing listens, so it trains here.
        }

    def follow(self, language, code):
        for documented, ours in self._addresses.items():
            code = code.replace(documented, ours)
        if language == "toml":
            (self._folder / "settings.toml").write_text(code)
            return self._run("slotstream", "status", "--state", "state", "--config", "settings.toml")
        if language == "python":
            return self._run(sys.executable, "-c", code)
        if server := re.fullmatch(r"slotstream (consume|serve) .*\n?", code):
            return self._start(code.strip(), self._ports[server[1]])
        return self._run("bash", "-euo", "pipefail", "-c", code.replace("curl ", "curl --fail "))

    def _run(self, *command):
        result = subprocess.run(
            command, input="y\n" * 100_000, stdout=PIPE, stderr=STDOUT, text=True, **self._options
        )
        assert result.returncode == 0, result.stdout
        if delivered := re.search(r"Delivered (\d+) events to utterances", result.stdout):
            self._sent += int(delivered[1])
            self._daemon.wait_for(lambda: self._daemon.metric("slotstream_events_total") == self._sent)
            self._daemon.wait_for(self._has_judged_it_all)
        return result.stdout

    def _has_judged_it_all(self):
        state = self._daemon.state
        return (
            cli_json("history", "--state", state, "--last", 1)["examples"]
            == self._daemon.status()["examples"]
        )

    def _start(self, line, port):
        log = self._folder / f"{port}.log"
        process = self._stack.enter_context(
            running("bash", "-c", f"exec {line} --port {port}", log=log, **self._options)
        )
        server = Daemon(process, self._folder / "state", port, log)
        server.wait_for(lambda: "Listening on" in log.read_text())
        if "--follow" in line:
            server.wait_for(lambda: server.metric("slotstream_served_version"))
        self._daemon = self._daemon or server
        return ""


@pytest.fixture(scope="module")
def first_page(broker, tmp_path_factory):
    """The folder that it leaves, and all that it printed."""
    need("curl")
    folder = tmp_path_factory.mktemp("manual")
    with ExitStack() as stack:
        reader = Reader(folder, broker, stack, {})
        printed = "".join(reader.follow(*block) for block in blocks(FIRST))
    return folder, printed


def test_getting_started_goes_as_it_says(first_page):
    folder, printed = first_page
    (shown,) = re.findall(r"```text\n(.*?)```", FIRST.read_text("utf-8"), re.DOTALL)
    for expected in (shown, '"value":"Oslo"', "update refused", "Suspect", "is now", "Discarded"):
        assert expected in printed
    assert "(before live F1 last fell)" in " ".join(printed.split())
    status = cli_json("status", "--state", folder / "state")
    assert (status["suspects"], 2100 <= status["examples"] <= 2110) == (0, True)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != FIRST and blocks(page)], ids=lambda p: p.stem
)
def test_a_page_can_be_followed_after_the_first(page, first_page, broker, tmp_path):
    folder = shutil.copytree(first_page[0], tmp_path / "manual", ignore=shutil.ignore_patterns("*.log"))
    text, variables = page.read_text("utf-8"), QUICKER.get(page.stem, {})
    with ExitStack() as stack:
        if "s3://" in text:
            variables = variables | stack.enter_context(S3(tmp_path).running()).variables
        reader = Reader(folder, broker, stack, variables)
        if "curl " in text:
            reader.follow("sh", DAEMON)
        printed = "".join(reader.follow(*block) for block in blocks(page))
    assert "Nothing stored matches" not in printed
    rest = printed
    for expected in PRINTED[page.stem]:
        found = re.search(expected, rest)
        assert found, f"no {expected!r} in:\n{printed}"
        rest = rest[found.end() :]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name}) |" not in readme] == []


def test_every_option_has_help_and_every_setting_is_documented():
    commands = [command for command in map(find, COMMANDS.values()) if not command.hidden]
    options = [param for command in commands for param in command.params if param.opts[0].startswith("-")]
    assert [option.opts[0] for option in options if not option.help] == []
    documented = (ROOT / "docs/settings.md").read_text("utf-8")
    names = {option.envvar.removeprefix("SLOTSTREAM_").lower() for option in options if option.envvar}
    assert [name for name in names - {"config"} if f"`{name}`" not in documented] == []
