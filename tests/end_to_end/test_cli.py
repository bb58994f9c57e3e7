import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import slotstream
from slotstream.events import Event
from slotstream.ordering import shuffled
from tests.support.helpers import COMMAND, DEMO, cli, cli_json, marked, read, untimed, write_events


def test_a_shuffle_is_seeded_and_keeps_corrections_in_order():
    versions = [event._replace(id="same") for event in DEMO[:10]]
    once, again, other = (shuffled(versions + DEMO[10:50], seed) for seed in (1, 1, 2))
    assert once == again != other
    assert [event for event in once if event.id] == versions


def test_produce_appends_at_a_rate_and_names_bad_rows(tmp_path):
    source, target = write_events(tmp_path / "data.jsonl", DEMO[:11]), tmp_path / "inbox.jsonl"
    source.write_bytes(source.read_bytes() + b'{"tokens": ["a"], "tags": []}')
    target.write_bytes(write_events(tmp_path / "old", DEMO[20:21]).read_bytes().rstrip())
    started = time.monotonic()
    result = cli("produce", source, "--to", target, "--rate", 20)
    assert time.monotonic() - started >= 0.5
    assert untimed(read(target)) == DEMO[20:21] + DEMO[:11]
    assert f"{source}:12: 1 tokens but 0 tags" in result.stderr


def test_query_answers_in_the_documented_shape(trained):
    answer = cli_json("query", "🚕 a train from Oslo to Bergen", "--state", trained)
    assert (answer["intent"], answer["version"]) == ("book_train", 1)
    assert 0.5 < answer["spans"][0].pop("confidence") <= 1
    assert answer["spans"][0] == {
        "start": 15,
        "end": 19,
        "label": "origin",
        "value": "Oslo",
        "canonical": None,
    }


def test_query_answers_each_line_of_its_input(trained):
    lines = cli(
        "query", "--state", trained, "--json", input=b"\xef\xbb\xbfto Oslo\r\n\r\nhi"
    ).stdout.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["to Oslo", "", "hi"]


def test_query_answers_a_pipe_before_it_closes_and_needs_no_network(state, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([COMMAND, "query", "--state", state], env=offline, **pipes) as process:
        print("Oslo weather\nLyon weather", file=process.stdin, flush=True)
        assert process.stdout.readline() == "[Oslo](city) weather  → get_weather\n"
        assert process.stdout.readline() == "[Lyon](city) weather  → get_weather\n"


def test_typed_text_cannot_drive_the_terminal(trained):
    shown = cli("query", "\x1b[2J[bold]hi\nthere", "--state", trained).stdout
    assert shown.count("\n") == 1
    assert "\x1b" not in shown


def test_evaluate_scores_each_slot_and_counts_learned_texts(trained, tmp_path):
    source = write_events(tmp_path / "test.jsonl", DEMO[:20] + DEMO[1000:1100])
    result = cli_json("evaluate", source, "--state", trained)
    assert result["f1"] > 95
    assert result["support"] == sum(slot["support"] for slot in result["slots"].values())
    assert 20 <= result["already_learned"] < 30
    assert "destination" in cli("evaluate", source, "--state", trained).stdout


def test_status_and_history_after_train(trained):
    status = cli_json("status", "--state", trained)
    assert (status["version"], status["examples"], status["rejected"]) == (1, 800, 0)
    assert 30 < status["held_out"] < 90
    low, high = status["reservoir_f1_interval"]
    assert 90 < low <= status["reservoir_f1"] <= high
    assert status["slots"]["day"]["f1"] > 90
    assert cli_json("history", "--state", trained)["f1"] == status["reservoir_f1"]
    assert "this training was asked for" in cli("history", "--state", trained).stdout
    assert "version 1" in cli("status", "--state", trained).stdout


@pytest.mark.slow
def test_a_folder_keeps_its_encoder_unless_another_is_named(state, tmp_path):
    source, encoder = write_events(tmp_path / "one.jsonl", DEMO[:1]), next(state.glob("encoders/*"))
    folder = encoder.rename(tmp_path / "my-encoder")
    other = tmp_path / "other"
    assert cli_json("train", source, "--state", other, "--encoder", folder)["encoder"] == str(folder)
    folder.rename(tmp_path / "gone")
    assert cli_json("train", source, "--state", other)["encoder"] == str(folder)


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    config = tmp_path / "slotstream.toml"
    config.write_text('state = "from-file"\nbatch-wait = 2\nuntil_idle = true\n', encoding="utf-8-sig")
    variable = {"SLOTSTREAM_STATE": "from-variable"}
    assert "from-file" in cli("status", "--config", config, status=1).stderr
    assert "from-variable" in cli("status", "--config", config, env=variable, status=1).stderr
    assert (
        "from-flag"
        in cli("status", "--config", config, "--state", "from-flag", env=variable, status=1).stderr
    )
    config.write_text("epsilom = 3")
    assert "unknown settings: epsilom" in cli("status", "--config", config, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "hi"], "holds no model yet"),
        (["status"], "not a state folder"),
        (["train", "missing.jsonl"], "missing.jsonl does not exist"),
        (["train", os.devnull], "no usable event"),
        (["consume", "--topic", "t"], "go together"),
        (["consume", "--epsilon", "nan"], "finite"),
        (["consume", "--policy", "sometimes"], "every:N"),
    ],
)
def test_mistakes_get_a_clear_message(tmp_path, arguments, message):
    status = 2 if arguments[0] == "consume" else 1
    assert message in cli(*arguments, "--state", tmp_path / "state", status=status).stderr


def test_with_no_checkpoint_to_fall_back_to_the_damaged_one_is_named(state):
    (checkpoint,) = state.glob("checkpoints/*.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert f"{checkpoint} is damaged" in cli("query", "hi", "--state", state, status=1).stderr


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import slotstream", {"consumer", "producer", "policy", "torch"}),
        ("from slotstream.cli import main; main(['--help'], standalone_mode=False)", {"torch", "kafka"}),
        ("from slotstream.cli import main; main(['status'], standalone_mode=False)", {"torch", "kafka"}),
    ],
)
def test_light_uses_load_nothing_heavy(trained, code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    environment = os.environ | {"SLOTSTREAM_STATE": str(trained)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert not unwanted & set(loaded.splitlines()[-1].split())


@pytest.mark.slow
def test_simulate_compares_policies_and_draws_them(tmp_path):
    source, plot = write_events(tmp_path / "data.jsonl", DEMO[:500]), tmp_path / "plot.png"
    choices = "--policy", "default", "--policy", "every:2", "--epsilon", 1, "--epsilon", 3
    found = cli_json("simulate", source, *choices, "--check-every", 2, "--plot", plot)
    results = found["results"]
    assert [(r["policy"], r["retrained_share"]) for r in results] == [
        ("default", 0),
        ("default", 0),
        ("every:2", 0.5),
        ("always", 1),
    ]
    assert [r["epsilon"] for r in results[:2]] == [1, 3]
    always = results[-1]
    assert [point["f1"] is not None for point in always["points"]] == [True, False, True]
    for result in results:
        assert result["final_f1"] > 80
        assert result["worst_gap"] == pytest.approx(always["final_f1"] - result["final_f1"])
        assert result["speed_up"] == pytest.approx(always["seconds"] / result["seconds"])
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_produce_shapes_a_stream(tmp_path):
    def sent(*options):
        (target := tmp_path / "inbox.jsonl").unlink(missing_ok=True)
        cli("produce", "demo", "--to", target, *options)
        return untimed(read(target))

    noisy = sent("--limit", 60, "--noise", 20, "--noise-at", 30)
    assert noisy[:30] + noisy[50:] == DEMO[:30] + DEMO[50:60]
    assert [e.utterance.text for e in noisy] == [e.utterance.text for e in DEMO[:60]]
    assert sum(ours != theirs for ours, theirs in zip(noisy, DEMO, strict=False)) > 10
    intents = [event.utterance.intent for event in sent("--shuffle", "--limit", 300, "--by-intent")]
    assert (len(intents), intents) == (300, sorted(intents))
    assert set(intents) == {event.utterance.intent for event in DEMO}


def test_evaluate_names_confusions_and_writes_the_wrong_utterances(trained, tmp_path):
    wrong = [
        Event(marked("[Oslo](day) weather", "get_weather")),
        Event(marked("[Lyon weather](city)", "other"), "b"),
        Event(marked("Oslo [weather](thing)", "get_weather"), "c"),
    ]
    source, errors = write_events(tmp_path / "test.jsonl", [*DEMO[:5], *wrong]), tmp_path / "errors.jsonl"
    result = cli_json("evaluate", source, "--state", trained, "--errors", errors)
    assert {tuple(each.values()) for each in result["confusions"]} == {
        ("slot", "day", "city", 1),
        ("edges", "city", "city", 1),
        ("intent", "other", "get_weather", 1),
        ("missed", "thing", None, 1),
        ("extra", None, "city", 1),
    }
    assert read(errors) == wrong
    assert json.loads(errors.read_text().splitlines()[0])["predicted"]["spans"][0]["label"] == "city"
    assert "overwrite" in cli("evaluate", source, "--state", trained, "--errors", source, status=2).stderr


def test_export_gives_the_examples_back_or_a_model_that_stands_alone(state, tmp_path, monkeypatch):
    for to in ("events", "conll", "rasa"):
        (path := tmp_path / to).write_bytes(cli("export", "--state", state, "--to", to).stdout_bytes)
        assert read(path) == DEMO[:800]
    answers = slotstream.load(state).tag(["Oslo weather"])
    cli("export", "--state", state, "--model", model := tmp_path / "model")
    shutil.rmtree(state)
    monkeypatch.setattr("slotstream.taggers.neural.encoder.pretrained.copy_lower_layers", None)
    assert slotstream.load(model).tag(["Oslo weather"]) == answers
    assert cli_json("evaluate", "demo", "--state", model)["already_learned"] is None
    assert {path.name for path in model.iterdir()} == {"checkpoints", "encoders"}


def test_help_shows_no_secret_from_the_config_file(tmp_path):
    (config := tmp_path / "slotstream.toml").write_text(
        'token = "hush"\nsasl_password = "hush"\ntopic = "shown"'
    )
    shown = cli("consume", "--config", config, "--help").stdout
    assert ("shown" in shown, "hush" in shown) == (True, False)
