"""What release 0.3.0 stored opens whole. stored/answers-0.3.0.json has what that release said of each fixture.

Each run was stopped by a callback. Its folder next/ holds what 0.3.0 made of it with one more update.
"""

import csv
import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import ROOT, cli_json, parameters
from safetensors.numpy import load_file

import taylorpg
from taylorpg.learners import make_learner
from taylorpg.storage.run import RunFolder
from taylorpg.storage.trees import by_path
from taylorpg.training.state import load_state

STORED = ROOT / "tests/stored"
ANSWERS = json.loads((STORED / "answers-0.3.0.json").read_text())
FIXED_RUNS = ["run-0.3.0-order1", "run-0.3.0-recurrent", "run-0.3.0-images"]
RUNS = ["run-0.3.0-auto", *FIXED_RUNS]


def copy_of(name):
    folder = name.split("/")[0]
    shutil.copytree(STORED / folder, folder)
    return name


def metrics(run):
    return list(RunFolder(run).metrics.rows())


@pytest.mark.parametrize("name", [*RUNS, "run-0.3.0-auto/best", "agent-0.3.0"])
def test_an_agent_predicts_and_evaluates_as_it_did(name):
    agent = taylorpg.load(copy_of(name))
    memory = agent.new_memory()
    for case in ANSWERS[name]["actions"]:
        action = agent.predict(np.array(case["observation"]), action_mask=case["mask"], memory=memory)
        np.testing.assert_allclose(action, case["action"], atol=1e-5)
    env = "Pendulum-v1" if name == "agent-0.3.0" else None
    assert taylorpg.evaluate(name, env=env, episodes=2).returns == pytest.approx(ANSWERS[name]["returns"], rel=1e-3)


@pytest.mark.parametrize("name", ["run-0.3.0-auto", "run-0.3.0-order1"])
def test_a_run_is_reported(name):
    page = Path(cli_json("report", copy_of(name))["report"]).read_text(encoding="utf-8")
    assert "it has 768 of 1,024 steps" in page


@pytest.mark.parametrize("name", RUNS)
def test_every_array_of_a_checkpoint_has_a_place_in_todays_state(name):
    run = RunFolder(copy_of(name))
    settings, checkpoint, architecture = (
        run.read_settings(),
        run.read_checkpoint(),
        taylorpg.load(name).policy.architecture,
    )
    state = load_state(run, checkpoint, make_learner(architecture, settings), architecture, settings)
    loaded = [array.tobytes() for array in by_path(state).values()]
    lost = {path for path, array in checkpoint.tensors.items() if array.tobytes() not in loaded}
    assert all(path.startswith("discount.evidence") for path in lost)


def test_a_run_that_reuses_rollouts_carries_on():
    agent = taylorpg.resume(copy_of("run-0.3.0-order1"), workers=1, progress=False, callback=lambda progress: False)
    assert (agent.summary.restarted_episodes, agent.summary.unsaved_state) == (0, ("the learning rule of 0.3.0",))
    before, theirs = (parameters(taylorpg.load(STORED / f"run-0.3.0-order1/{part}")) for part in (".", "next"))
    assert np.corrcoef(parameters(agent) - before, theirs - before)[0, 1] > 0.9


@pytest.mark.parametrize("name", FIXED_RUNS[1:])
def test_one_more_update_without_reuse_is_the_one_that_0_3_0_made(name):
    summary = taylorpg.resume(copy_of(name), workers=1, progress=False, callback=lambda progress: False).summary
    assert (summary.restarted_episodes, summary.unsaved_state) == (0, ("the learning rule of 0.3.0",))
    ours, theirs = (load_file(f"{folder}/agent.safetensors") for folder in (name, f"{name}/next"))
    for key in theirs:
        np.testing.assert_allclose(ours[key], theirs[key], atol=2e-5, err_msg=key)
    ours, theirs = metrics(name), metrics(f"{name}/next")
    assert len(ours) == len(theirs)
    del ours[-1]["seconds"], theirs[-1]["seconds"]
    assert ours[-1] == pytest.approx(theirs[-1], rel=2e-3, abs=1e-6, nan_ok=True)


def test_an_automatic_run_carries_on_to_its_end(caplog):
    run = RunFolder(copy_of("run-0.3.0-auto"))
    before, evaluations = parameters(taylorpg.load(run.path)), run.evaluations.path.read_text()
    agent = taylorpg.resume(run.path, workers=1, progress=False)
    assert (agent.summary.resumed_from, agent.summary.steps, agent.summary.restarted_episodes) == (768, 1024, 0)
    assert agent.summary.unsaved_state == ("the learning rule of 0.3.0",) and "did not store eval_env" in caplog.text
    assert 0 < np.abs(parameters(agent) - before).max() < np.inf
    rows = metrics(run.path)
    assert [row["update"] for row in rows] == list(range(1, 17))
    assert np.isfinite([[row[name] for name in ("kl", "value_loss", "horizon")] for row in rows]).all()
    assert run.evaluations.path.read_text().startswith(evaluations)
    assert [row["steps"] for row in run.evaluations.rows()] == [256, 512, 768, 1024]
    assert Path(cli_json("report", run.path)["report"]).exists()


def test_a_study_is_reported_and_keeps_its_results_when_run_again():
    def scores():
        with Path("study-0.3.0/results.csv").open(encoding="utf-8") as file:
            return {(row["run"], row["final_return"]) for row in csv.DictReader(file)}

    page = Path(cli_json("report", copy_of("study-0.3.0"))["report"]).read_text(encoding="utf-8")
    assert "4 of 4 runs have finished" in page
    assert "auto against plain" in page
    before = scores()
    assert cli_json("study", "study-0.3.0/study.toml", "--out=study-0.3.0", "--jobs=1")["failed"] == 0
    assert before <= scores()


def test_a_stable_baselines3_model_predicts_as_it_did_and_carries_on():
    from taylorpg.sb3 import TaylorPPO

    answers = ANSWERS["sb3-0.3.0.zip"]
    model = TaylorPPO.load(STORED / "sb3-0.3.0.zip", gym.make("CartPole-v1"))
    assert model.predict(np.array(answers["observations"]), deterministic=True)[0].tolist() == answers["actions"]
    assert model.automatic
    before = model.policy.parameters_to_vector()
    assert model.learn(128, reset_num_timesteps=False).num_timesteps == 640
    assert 0 < np.abs(model.policy.parameters_to_vector() - before).max() < np.inf
