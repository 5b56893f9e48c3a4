import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driving import ROOT, SMALL_FLAGS, cli, cli_json, outcome, python

from taylorpg.settings import FIELDS
from taylorpg.storage.run import RunFolder

WALK = ["train", "tasks:Walk-v0", *SMALL_FLAGS, "--steps=128"]


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, taylorpg.cli.main; print({'jax', 'mujoco', 'torch', 'gymnasium', 'scipy'} & set(sys.modules))"
    assert python("-c", code).stdout.strip() == "set()"


def test_a_run_opens_with_its_discounts_and_leaves_only_its_folder():
    first, second = (
        cli("train", "HalfCheetah-v5", *SMALL_FLAGS, "--steps=64", flag).output
        for flag in ("--order=1", "--gamma=auto")
    )
    assert "an automatic horizon" in second.splitlines()[0]
    assert "horizon 9" in second.splitlines()[2]
    assert "γ = 0.99, γ' = 1, K = 1, effective horizon 200 steps" in first.splitlines()[0]
    assert "steps/s" in first
    assert "No episode ended" in first
    assert second.endswith("HalfCheetah-v5-seed0-2\n")
    assert [path.name for path in Path().iterdir()] == ["runs"]


def test_json_is_the_only_output_for_a_task_in_the_working_folder():
    shutil.copy(ROOT / "tests/tasks.py", "mine.py")
    command = [Path(sys.executable).with_name("taylorpg"), "train", "mine:Walk-v0", *SMALL_FLAGS, "--workers=2"]
    done = subprocess.run(
        [*command, "--steps=6.4e2", "--env-kwargs=noisy=True", "--json"], capture_output=True, text=True
    )
    result = json.loads(done.stdout)
    ended = [row["return"] for row in RunFolder(result["out"]).episodes.rows() if row["steps"] > 576]
    assert result["steps"] == 640
    assert result["final_return"] == pytest.approx(sum(ended) / len(ended))
    assert "stepping" in done.stderr
    assert "one process" not in done.stderr


def test_each_update_in_the_docs_runs_and_differs_from_the_others():
    table = [
        line for line in (ROOT / "docs/method.md").read_text().splitlines() if line.endswith("` |") and "`--" in line
    ]
    rows = [line.split("`")[-2].split() for line in table]
    for number, flags in enumerate(rows):
        # Episodes must be long enough for the orders' weights to differ in single precision.
        cli_json(*WALK, "--env-kwargs=max_episode_steps=2000", "--out", number, *flags)
    assert len({outcome(str(number))[3] for number in range(len(rows))}) == len(rows) >= 7


def test_order_zero_is_the_same_run_with_either_estimator():
    for name in ("heads", "window"):
        cli_json(*WALK, "--order=0", "--advantage", name, "--out", name)
    assert outcome("heads") == outcome("window")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train Swimer-v5", "Did you mean 'Swimmer-v5'?"),
        ("train nowhere:Task-v0", "No module named 'nowhere'"),
        ("train", "No task is given"),
        ("train CartPole-v1 --env-kwargs speed=3", "speed"),
        ("train CartPole-v1 --gamma 1.5", "gamma must be a number from 0 to 1"),
        ("train CartPole-v1 --gamma nan", "gamma must be"),
        ("train CartPole-v1 --gamma-prime 0.9", "raise gamma_prime"),
        ("train CartPole-v1 --gamma auto --order 2", "belongs to a fixed discount"),
        ("train CartPole-v1 --gamma 1", "use order 0"),
        ("train CartPole-v1 --steps 0", "steps must be a whole number"),
        ("train CartPole-v1 --steps 1.5", "steps must be a whole number"),
        ("train CartPole-v1 --algo trop", "Did you mean 'trpo'?"),
        ("train CartPole-v1 --advantage window --order 2", "use 'heads'"),
        ("train CartPole-v1 --advantage window --weighting full", "Use advantage 'heads'"),
        ("train CartPole-v1 --eta 0.5", "belongs to advantage 'window'"),
        ("train CartPole-v1 --weight-order 5", "weighting 'taylor'"),
        ("train CartPole-v1 --minibatch 5000", "Lower minibatch"),
        ("train CartPole-v1 --envs 4000 --rollout 1000000", "Lower envs or rollout"),
        ("train tasks:Delayed-v0 --time-limit observe", "max_episode_steps"),
        ("train CartPole-v1 --config absent.toml", "Cannot read absent.toml"),
        ("resume absent", "holds no run"),
        ("eval absent", "holds no agent"),
    ],
)
def test_bad_input_gets_a_short_error_and_writes_nothing(arguments, message):
    result = cli(*arguments.split())
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.output.splitlines()) == 1
    assert not list(Path().iterdir())


def test_a_run_is_never_overwritten():
    cli_json(*WALK, "--out=run")
    before = outcome("run")
    result = cli(*WALK, "--out=run", "--seed=1")
    assert result.exit_code == 1
    assert "taylorpg resume run" in result.stderr
    assert outcome("run") == before


def test_saved_settings_repeat_the_run():
    cli_json(*WALK, "--out=first", "--seed=3", "--hidden=8,4", "--env-kwargs=max_episode_steps=200")
    cli_json("train", "--config=first/settings.toml", "--out=second")
    assert outcome("first") == outcome("second")


def test_flags_override_a_file_saved_on_windows():
    text = "env = 'tasks:Walk-v0'\nout = 'run'\ngamma-prime = 1\nsteps = 1e6\nseed = 5\n"
    text += "[env_kwargs]\nseeded = false\npause = 9\n"
    Path("mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    cli_json("train", "--config=mine.toml", *SMALL_FLAGS, "--steps=64", "--env-kwargs=pause=0")
    settings = RunFolder("run").read_settings()
    assert (settings.discount.gamma_prime, settings.run.seed, settings.run.steps) == (1, 5, 64)
    assert settings.task.env_kwargs == {"seeded": False, "pause": 0}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"gama = 0.9", "Unknown setting 'gama'. Did you mean 'gamma'?"),
        (b"gamma = '0.9'", "without quotes"),
        (b"order = true", "order must be a whole number"),
        (b"\ngamma = 0,9", "line 2"),
        ("gamma = 0.9".encode("utf-16"), "Save it with the encoding UTF-8"),
    ],
)
def test_a_faulty_file_is_named_with_its_cause(content, message):
    Path("mine.toml").write_bytes(content)
    assert message in cli("train", "CartPole-v1", "--config=mine.toml").stderr


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in FIELDS if f"`{name}`" not in page] == []


def test_a_flag_for_a_fixed_discount_replaces_a_files_auto():
    cli_json(*WALK, "--out=first")
    cli_json("train", "--config=first/settings.toml", "--order=0", "--out=second")
    assert [RunFolder(run).read_settings().discount.gamma for run in ("first", "second")] == ["auto", 0.99]
