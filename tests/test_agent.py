import json
import sys
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from driving import cli, cli_json, python, train
from gymnasium import spaces
from scipy import stats
from tasks import Constant, Counter, Match, Walk

import taylorpg
from taylorpg import RunError, SettingError, TaskError


def test_a_new_process_gives_the_same_action_without_jax():
    def far_away():
        return gym.wrappers.TransformObservation(Walk(), lambda x: x + 1000, None)

    agent = train(far_away, out="run")
    files = {path: path.read_bytes() for path in Path("run").glob("agent.*")}
    assert taylorpg.evaluate("run", env=far_away) == taylorpg.evaluate("run", env=far_away)
    assert files == {path: path.read_bytes() for path in files}
    code = "import sys, taylorpg; print(taylorpg.load('run').predict([1001, 999]).tolist())"
    code += "; assert 'jax' not in sys.modules"
    assert (
        json.loads(python("-c", code).stdout)
        == agent.predict([1001, 999]).tolist()
        != agent.predict([999, 1001]).tolist()
    )


def test_an_agent_saves_alone_and_overwrites_nothing():
    agent = train()
    assert not list(Path().iterdir())
    agent.save("agent")
    np.testing.assert_array_equal(taylorpg.load("agent").predict([1, 2]), agent.predict([1, 2]))
    assert taylorpg.evaluate("agent", env="tasks:Walk-v0", episodes=1).interval is None
    with pytest.raises(RunError, match="overwrite"):
        agent.save("agent")


@pytest.mark.parametrize(("module", "working_folder", "run"), [("run.planted", ".", "run"), ("planted", "run", ".")])
def test_code_in_a_runs_folder_is_never_run(module, working_folder, run, monkeypatch):
    train(out="run")
    Path("run/planted.py").write_text("open('ran', 'w').close()")
    file = Path("run/settings.toml")
    file.write_text(file.read_text().replace("tasks:", f"{module}:"))
    monkeypatch.chdir(working_folder)
    taylorpg.load(run)
    for command in ("eval", "resume", "horizon"):
        assert "is code inside" in cli(command, run).stderr
    assert not Path("ran").exists()


def test_a_later_format_asks_for_an_upgrade():
    train(out="run")
    file = Path("run/agent.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(RunError, match="Upgrade taylorpg"):
        taylorpg.load("run")


def test_predict_samples_on_request_and_refuses_bad_observations():
    agent = train()
    drawn = agent.predict(np.zeros((4000, 2)), deterministic=False, rng=np.random.default_rng(0))
    spread = stats.iqr(drawn, axis=0, scale="normal")
    np.testing.assert_allclose(spread, np.exp(agent.policy.parameters["log_std"]), rtol=0.06)
    for observation, message in (
        ([1, 2, 3], r"space has \(2,\)"),
        ([1, np.nan], "NaN"),
        ((np.zeros(2), {}), "must be numbers"),
    ):
        with pytest.raises(SettingError, match=message):
            agent.predict(observation)


def test_an_agent_that_observes_time_needs_the_step():
    agent = train(time_limit="observe")
    with pytest.raises(SettingError, match="step=t"):
        agent.predict([0, 0])
    early, late = agent.predict(np.zeros((2, 2)), step=[0, 49])
    assert (early != late).all()
    np.testing.assert_array_equal(agent.predict([0, 0], 49), late)


def test_predict_takes_a_vector_environments_batch():
    envs = gym.make_vec("Blackjack-v1", 3)
    agent, (batch, _) = train("Blackjack-v1"), envs.reset(seed=0)
    assert agent.predict(batch).tolist() == [agent.predict(one) for one in zip(*batch, strict=True)]
    with pytest.raises(SettingError, match="outside its space"):
        agent.predict((-1, 0, 0))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: Match(spaces.Dict(note=spaces.Text(5)), [], spaces.Discrete(2), []), r"observation\['note'\].*Text"),
        (lambda: Match(spaces.Discrete(2), [], spaces.Dict(a=spaces.Text(2)), []), "action space Text"),
        (lambda: gym.make_vec("CartPole-v1", 2), "one gymnasium.Env"),
        (Counter(), "lambda: MyEnv"),
    ],
)
def test_what_is_unsupported_is_refused_by_name_before_training(source, message):
    with pytest.raises(TaskError, match=message):
        train(source, out="run")
    assert not Path("run").exists()


def test_a_factory_must_make_a_new_environment_each_time():
    env = Counter()
    with pytest.raises(TaskError, match="same environment twice"):
        train(lambda: env)


def test_evaluation_is_unbiased_when_lengths_vary():
    train(out="run")
    result = taylorpg.evaluate("run", episodes=400)
    # An episode ends with chance 0.04 at each step, or after 50.
    assert result.mean_length == pytest.approx((1 - 0.96**50) / 0.04, abs=3)
    assert result.interval == pytest.approx(tuple(stats.ttest_1samp(result.returns, 0).confidence_interval()))


def test_evaluation_stops_an_endless_episode_and_says_so(caplog):
    train(Constant, out="run")
    result = taylorpg.evaluate("run", env=Constant, episodes=2, max_steps=7)
    assert (result.mean_return, result.unfinished) == (7, 2)
    assert "max_steps" in caplog.text


@pytest.mark.parametrize("env", ["CartPole-v1", "Hopper-v5"])
def test_a_video_needs_no_screen(env):
    train(env, out="run")
    code = "import os, taylorpg.cli.main as cli; os.environ.pop('DISPLAY', None); cli.main()"
    result = json.loads(python("-c", code, "eval", "run", "--episodes=1", "--max-steps=5", "--video", "--json").stdout)
    _, *frames = imageio_ffmpeg.read_frames(result["video"])
    assert len(frames) == 5
    assert frames[0] != frames[-1]


def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    train(out="run")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert "pip install imageio-ffmpeg" in cli("eval", "run", "--video").output
    assert "pip install tensorboardX" in cli("train", "CartPole-v1", "--tensorboard").output
    assert cli_json("eval", "run", "--episodes=2")["episodes"] == 2


def test_metrics_reach_the_callback_and_tensorboard():
    seen = []
    train(out="run", order=2, tensorboard=True, callback=seen.append)
    assert [(progress.steps, progress.total_steps) for progress in seen] == [(64 * n, 256) for n in (1, 2, 3, 4)]
    (events,) = Path("run/tensorboard").iterdir()
    for name in ("kl", "clip_fraction", "entropy", "explained_variance_0", "explained_variance_2"):
        assert np.isfinite(seen[-1].metrics[name])
        assert name.encode() in events.read_bytes()
