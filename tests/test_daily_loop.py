"""Evaluation during training, numbers from `info`, curricula, wrappers and fine-tuning."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from driving import SMALL_FLAGS, cli, cli_json, outcome, parameters, train
from rich.console import Console
from tasks import Counter, Sign, Walk

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.storage.run import RunFolder

CRITIC_WEIGHT = "learner.critic.network.transposed.dense.0.weight"


class Graded(Counter):
    """Pays its level on each of 40 steps. Episodes at an even level succeed."""

    def __init__(self):
        super().__init__(length=40)

    def promote(self, by):
        self.reward += by
        return self.reward

    def step(self, action):
        *step, _ = super().step(action)
        return *step, {"is_success": self.reward % 2 == 0, "the level": self.reward, "note": "text"}


def test_evaluation_keeps_the_best_agent_changes_nothing_and_resumes():
    def noisy():
        return gym.wrappers.TransformReward(Walk(), lambda reward: reward + np.random.rand())

    def run(name, **options):
        np.random.seed(0)
        return train(noisy, out=name, updates=8, learning_rate=0.05, **options)

    seen = []
    assert (parameters(run("plain")) == parameters(run("run", eval_every=150, callback=seen.append))).all()
    rows = list(RunFolder("run").evaluations.rows())
    assert [row["steps"] for row in rows] == [p.steps for p in seen if p.evaluation] == [192, 320, 512]
    best = max((p for p in seen if p.evaluation), key=lambda progress: progress.evaluation.mean_return)
    np.testing.assert_array_equal(parameters(taylorpg.load("run/best")), parameters(best.agent))

    train(out="whole", eval_every=64)
    train(out="parts", eval_every=64, callback=lambda progress: progress.steps < 192)
    max(Path("parts/checkpoints").iterdir()).unlink()
    taylorpg.resume("parts")
    assert Path("parts/eval.csv").read_text() == Path("whole/eval.csv").read_text()
    best = max(row["mean_return"] for row in RunFolder("whole").evaluations.rows())
    assert cli_json("eval", "whole/best", "--episodes=10")["mean_return"] == best


def test_numbers_from_info_reach_the_tables_evaluations_and_report():
    def promote(progress):
        progress.envs.set_attr("reward", [2.0, 2.0, 2.0, 3.0])

    agent = train(Graded, out="run", callback=promote, eval_every=256, tensorboard=True)
    rows = list(RunFolder("run").metrics.rows())
    np.testing.assert_array_equal([row["success_rate"] for row in rows], [np.nan, np.nan, 0.75, np.nan])
    assert rows[2]["info_the_level"] == 2.25
    assert next(RunFolder("run").evaluations.rows())["success_rate"] == 0
    result = taylorpg.evaluate(agent, env=Graded, episodes=2)
    assert (result.success_rate, result.info) == (0, {"the level": 1})
    assert taylorpg.evaluate(train(), episodes=1).success_rate is None
    cli_json("report", "run")
    assert {"success_rate.png", "info_the_level.png"} <= {path.name for path in Path("run/plots").iterdir()}
    assert b"eval/success_rate" in next(Path("run/tensorboard").iterdir()).read_bytes()


def test_a_curriculum_reaches_every_worker_and_resumes_in_mid_episode(caplog):
    levels, children = [], []

    def promote(progress):
        levels.append(progress.envs.call("promote", by=1))
        children.append(len(psutil.Process().children()))

    train(Graded, out="whole", callback=promote)
    train(Graded, out="run", workers=2, callback=[promote, lambda progress: progress.steps < 128])
    taylorpg.resume("run", env=Graded, workers=1, callback=promote)
    assert levels == [(level,) * 4 for level in (2, 3, 4, 5)] * 2
    assert children[5] == children[0] + 1
    assert (outcome("run"), caplog.text) == (outcome("whole"), "")
    assert next(RunFolder("run").episodes.rows())["return"] == 16 + 2 * 16 + 3 * 8
    with pytest.raises(TaskError, match="no attribute 'levle'"):
        train(callback=lambda progress: progress.envs.set_attr("levle", 3))


def test_a_curriculum_reaches_a_task_that_was_stepped_directly():
    def pay_more(progress):
        progress.envs.set_attr("_healthy_reward", 100.0)

    train("Hopper-v5", out="whole", callback=pay_more)
    train("Hopper-v5", out="run", workers=2, callback=[pay_more, lambda progress: False])
    taylorpg.resume("run", workers=1)
    last = list(RunFolder("run").episodes.rows())[-1]
    assert last["return"] > 90 * last["length"]
    assert outcome("run") == outcome("whole")


@pytest.mark.parametrize("callback", ["text", lambda: None, [print, lambda a, b: None]])
def test_a_faulty_callback_is_refused_before_training(callback):
    with pytest.raises(SettingError, match="one argument"):
        train(callback=callback, out="run")
    assert not Path("run").exists()


def test_wrappers_are_stored_so_that_no_factory_is_needed():
    wrappers = ["--wrappers=FrameStackObservation(stack_size=3)", "--wrappers=gymnasium.wrappers:TimeLimit(4)"]
    cli_json("train", "Hopper-v5", *SMALL_FLAGS, "--steps=64", "--out=run", *wrappers)
    assert cli_json("resume", "run", "--steps=128")["steps"] == 128
    assert cli_json("eval", "run")["mean_length"] == 4
    assert taylorpg.load("run").predict(np.zeros((3, 11))).shape == (3,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FrameStak(3)", "Did you mean"),
        ("subprocess.Popen(executable='true')", "has no wrapper"),
        ("TransformReward(lambda r: r)", "plain Python values"),
        ("TimeLimit(3", "Cannot read"),
        ("NormalizeReward", "Remove it"),
    ],
)
def test_a_faulty_wrapper_is_refused(text, message):
    assert message in cli("train", "CartPole-v1", "--wrappers", text).stderr


def test_a_wrapper_inside_a_run_is_never_run():
    train(out="run")
    Path("run/planted.py").write_text("open('ran', 'w').close()")
    file = Path("run/settings.toml")
    file.write_text(file.read_text().replace("wrappers = []", "wrappers = ['run.planted:X']"))
    assert "is code inside" in cli("eval", "run").stderr
    assert not Path("ran").exists()


def test_init_from_starts_where_another_run_ended():
    sizes = {"rollout": 128, "minibatch": 128, "epochs": 10}
    train(Sign, out="first", updates=15, hidden=[16], learning_rate=3e-3, **sizes).save("alone")
    critics = {}
    for source in ("first", "alone"):
        seen = []
        train(
            lambda: gym.wrappers.TimeLimit(Sign(), 10),
            init_from=Path(source),
            out=f"{source}2",
            callback=seen.append,
            **sizes,
        )
        assert seen[0].metrics["mean_return"] > 8
        critics[source] = RunFolder(f"{source}2").read_checkpoint().tensors[CRITIC_WEIGHT]
    original = RunFolder("first").read_checkpoint().tensors[CRITIC_WEIGHT]
    assert np.abs(critics["first"] - original).mean() < np.abs(critics["alone"] - original).mean() / 2
    for options, message in (({"env": Sign, "hidden": [8]}, "hidden = "), ({"env": Counter}, "same spaces")):
        with pytest.raises(SettingError, match=message):
            train(init_from="first", **options)
    shutil.rmtree("first")
    taylorpg.resume("first2", env=lambda: gym.wrappers.TimeLimit(Sign(), 10), steps=2560)


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr(Console, "print", lambda *_: None)
    train(progress=True)
    assert capsys.readouterr().out.count("\r█") == 4
