"""Nothing that a user has made is destroyed, and what earlier releases stored opens whole."""

import csv
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from driving import ROOT, cli, cli_json, python, start, train, wait_for
from safetensors.numpy import load_file
from tasks import Faulty

import taylorpg
from taylorpg import RunError, TaskError

STORED = ROOT / "tests/stored"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.*") if path.is_file() and path.name != ".lock"}


def table(folder="out"):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores(rows):
    return sorted((row["run"], row["final_return"]) for row in rows if row["status"] == "finished")


def test_a_finished_run_without_checkpoints_is_left_as_it_is():
    trained = train(out="run").summary
    shutil.rmtree("run/checkpoints")
    before = files("run")
    assert taylorpg.resume("run").summary.final_return == trained.final_return
    with pytest.raises(RunError, match="taylorpg train --config"):
        taylorpg.resume("run", steps=512)
    assert files("run") == before


def test_an_unfinished_run_without_checkpoints_is_not_started_over():
    train(out="run", callback=lambda progress: progress.steps < 128)
    shutil.rmtree("run/checkpoints")
    before = files("run")
    with pytest.raises(RunError, match="cannot carry on"):
        taylorpg.resume("run")
    assert files("run") == before


def test_a_users_own_files_among_the_checkpoints_are_kept():
    train(out="run", callback=lambda progress: False)
    own = [Path("run/checkpoints", name) for name in ("best.safetensors", "64-best.safetensors", "notes.partial")]
    for path in own:
        shutil.copy("run/checkpoints/0000000000064.safetensors", path)
    taylorpg.resume("run")
    assert all(path.exists() for path in own)


def test_ctrl_c_or_a_failure_without_a_folder_hands_over_the_agent():
    seen = []

    def interrupt(progress):
        seen.append(progress.agent.predict([1, 2]))
        if len(seen) == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        train(callback=interrupt)
    np.testing.assert_array_equal(caught.value.agent.predict([1, 2]), seen[1])
    with pytest.raises(TaskError) as caught:
        train(lambda: Faulty("raise", at=35))
    caught.value.agent.save("agent")


def test_a_run_of_0_1_0_opens_whole():
    shutil.copytree(STORED / "run-0.1.0", "run")
    rows = Path("run/metrics.csv").read_text()
    action = taylorpg.load("run").predict(np.array([0.6, 0.8, -1.0]))
    np.testing.assert_allclose(action, np.loadtxt(STORED / "run-0.1.0-action.txt"), rtol=1e-4)
    assert taylorpg.evaluate("run", episodes=2).mean_length == 200
    assert "384 steps" in Path(cli_json("report", "run")["report"]).read_text(encoding="utf-8")
    summary = taylorpg.resume("run", steps=512).summary
    assert (summary.resumed_from, summary.steps, summary.restarted_episodes) == (384, 512, 0)
    assert Path("run/metrics.csv").read_text().startswith(rows)
    assert taylorpg.resume("run", steps=640).summary.resumed_from == 512


@pytest.mark.parametrize("order", [0, 1])
def test_one_update_from_a_checkpoint_of_0_2_0_is_the_one_that_0_2_0_made(order):
    """If this fails because learning has changed on purpose, raise REVISION in study/identity.py."""
    shutil.copytree(STORED / f"run-0.2.0-order{order}", "run")
    assert taylorpg.resume("run", workers=1, callback=lambda progress: False).summary.restarted_episodes == 0
    ours, theirs = (load_file(f"{folder}/agent.safetensors") for folder in ("run", "run/next"))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-5)
    ours, theirs = (np.genfromtxt(f"{folder}/metrics.csv", delimiter=",", names=True) for folder in ("run", "run/next"))
    assert ours.dtype.names == theirs.dtype.names
    np.testing.assert_allclose(ours[-1].tolist()[:-1], theirs[-1].tolist()[:-1], rtol=2e-3, atol=1e-6)
    ours, theirs = load_file("run/checkpoints/0000000001024.safetensors"), load_file("run/next/checkpoint.safetensors")
    layers = [f"learner.critic.network.transposed.{name}" for name in ("dense.0", "dense.1", "head")]
    critic = [ours[f"{layer}.{part}"].T.ravel() for layer in layers for part in ("weight", "bias")]
    np.testing.assert_allclose(np.concatenate(critic), theirs["critic.parameters"], atol=2e-5)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_stored_study_reports_and_with_its_upgrade_lines_has_nothing_left_to_run(release):
    shutil.copytree(STORED / f"study-{release}", "out")
    before = table()
    assert "against plain" in Path(cli_json("report", "out")["report"]).read_text(encoding="utf-8")
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    lines = re.search(rf"train as {release} did.*?```toml\n(.*?)```", changelog, re.DOTALL)
    file = Path("out/study.toml")
    file.write_bytes(lines[1].encode() + file.read_bytes())
    cli_json("study", file, "--out=out")
    assert [{name: row[name] for name in before[0]} for row in table()] == before
    assert not Path("out/runs").exists()


def test_a_stored_study_that_is_run_under_new_defaults_and_stopped_keeps_its_results():
    shutil.copytree(STORED / "study-0.1.0", "out")
    before = scores(table())
    process = start("study", "out/study.toml", "--out=out")
    wait_for(Path("out/runs").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert scores(table()) == before
    assert "Taylor, order 1 (revision 1)" in Path(cli_json("report", "out")["report"]).read_text(encoding="utf-8")


@pytest.mark.acceptance
def test_revisions_are_never_pooled_as_one_method():
    shutil.copytree(STORED / "study-0.2.0", "out")
    before, file = scores(table()), Path("out/study.toml")
    file.write_text(file.read_text().replace("[0, 1]", "[2]").replace('"plain", "taylor"', '"plain"'))
    for _ in range(2):
        cli_json("study", file, "--out=out")
        assert set(before) < set(scores(table()))
        assert [(row["method"], row["seed"]) for row in table()] == [
            ("plain", "2"),
            *((f"{method} (revision 1)", seed) for method in ("plain", "taylor") for seed in "01"),
        ]


def test_a_stored_run_under_a_new_name_is_listed_once():
    shutil.copytree(STORED / "study-0.2.0", "out")
    file = Path("out/study.toml")
    lines = [line for line in file.read_text().splitlines() if not line.startswith("methods")]
    file.write_text("\n".join(["learner = 'classic'", "methods = { old = 'plain', older = 'taylor' }", *lines]))
    cli_json("study", file, "--out=out")
    assert [row["method"].split()[0] for row in table()] == ["old", "old", "older", "older"]


def test_one_unreadable_run_is_marked_and_the_rest_is_reported():
    shutil.copytree(STORED / "study-0.2.0", "out")
    key = Path(table()[0]["run"]).name
    Path(f"out/results/{key}.json").unlink()
    Path(f"out/runs/{key}").mkdir(parents=True)
    Path(f"out/runs/{key}/episodes.csv").write_bytes(b"steps,return,length\n9,9,9\n\0\0\0\0\n")
    Path("out/plots").mkdir()
    Path("out/plots/study-mine.png").touch()
    assert not cli("report", "out").exit_code
    assert "episodes.csv is damaged" in Path("out/report.html").read_text(encoding="utf-8")
    assert Path("out/plots/study-mine.png").exists()


def test_a_change_to_the_tasks_code_is_not_pooled_with_earlier_runs_but_a_comment_changes_nothing():
    code = "import gymnasium, tasks\nclass Mine(tasks.Walk):\n    pay = 1\ngymnasium.register('Mine-v0', Mine)\n"
    Path("s.toml").write_text("tasks = ['mine:Mine-v0']\nmethods = ['plain']\nseeds = 1\nsteps = 1\nrollout = 16")

    def first_word(source, *flags):
        Path("mine.py").write_text(source)
        return python("-B", "-m", "taylorpg", "study", "s.toml", *flags).stdout.split()[0]

    assert first_word(code) == "1"
    assert first_word(f"# A note.\n{code}", "--dry-run") == "finished"
    assert first_word(code.replace("= 1", "= 2"), "--dry-run") == "unfinished"
