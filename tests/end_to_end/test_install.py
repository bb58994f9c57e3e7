"""Installed copies run the demo from a folder that holds the user's own consumer.py and policy.py."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest
from uv import find_uv_bin

from tests.support.helpers import ROOT, need

pytestmark = pytest.mark.slow

UV = find_uv_bin()


def run(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ("init",), ("add", "."), (*identity, "commit", "-m", "test"):
        run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_from_an_installed_copy(package, tmp_path):
    need("git")
    venv, home = tmp_path / "venv", tmp_path / "home"
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv, "--no-deps", package(tmp_path / "source"))
    # The libraries are borrowed, to spare gigabytes. A path entry does not bring the editable install along.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    home.mkdir()
    for name in ("consumer", "policy", "producer"):
        (home / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    as_user = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(home), "TMPDIR": str(tmp_path)}}

    shown = run(venv / "bin/slotstream", "demo", "--rate", 200, **as_user)
    for expected in ("A new intent arrives", "the data has grown a lot", "](destination)"):
        assert expected in shown
    # Timing picks the winner.
    assert re.search("the retrained model is|too little is held out to compare", shown)
    query = shlex.split(shown.splitlines()[-1])
    assert json.loads(run(*query, "--json", **as_user))["intent"] == "get_weather"

    script = f"import slotstream; print(slotstream.__file__, slotstream.load({query[3]!r}).tag(['to Oslo']))"
    loaded = run(venv / "bin/python", "-c", script, **as_user)
    assert loaded.startswith(str(venv))
    assert "value='Oslo'" in loaded
