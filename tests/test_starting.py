"""`init_from` a controller or a log."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from driving import cli, outcome, parameters, train
from tasks import Walk, home, rest
from test_sac import Dials

import taylorpg
from taylorpg import SettingError
from taylorpg.envs.task import Task
from taylorpg.evaluation.demonstrations import logged

WALK = "tasks:Walk-v0"
SAC = {"algo": "sac", "epochs": 10, "reuse": None, "hidden": [32], "gradient_steps": 0.5}
POINTS = np.random.default_rng(0).normal(0, 0.4, (200, 2))


@pytest.fixture(autouse=True)
def _brief_cloning(monkeypatch):
    monkeypatch.setattr("taylorpg.learners.imitation._STAGES", 3)
    monkeypatch.setattr("taylorpg.training.starting._FEWEST_STEPS", 1000)


def error(agent):
    return np.abs(agent.predict(POINTS) - home(POINTS).clip(-1, 1)).mean()


@pytest.mark.parametrize("options", [{}, SAC], ids=["ppo", "sac"])
def test_a_run_starts_as_its_rule_and_resumes_without_it(options):
    train(init_from=home, out="whole", **options)
    assert error(taylorpg.load("whole/start")) < 0.05
    train(init_from=home, out="cut", callback=lambda progress: False, **options)
    taylorpg.resume("cut")
    assert outcome("cut") == outcome("whole")


def test_the_actor_rests_until_the_critic_has_learnt():
    seen = []
    train(init_from=home, updates=20, out="run", callback=lambda progress: seen.append(parameters(progress.agent)))
    assert [np.array_equal(now, parameters(taylorpg.load("run/start"))) for now in seen[:4]] == [1, 1, 1, 0]


def test_a_run_that_spoils_its_start_ships_the_start():
    agent = train(init_from=home, learner="classic", learning_rate=0.5, out="run")
    assert "the one that it started as" in " ".join(agent.summary.findings)
    assert max(map(error, (agent, taylorpg.load("run"), taylorpg.resume("run"), taylorpg.load("run")))) < 0.03


def test_a_run_that_is_killed_before_its_review_has_it_on_resuming(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("taylorpg.training.review.Review.shipped", lambda *_: 1 / 0)
        train(init_from=home, learner="classic", learning_rate=0.5, out="run")
    assert error(taylorpg.load("run")) > 0.1
    assert max(map(error, (taylorpg.resume("run"), taylorpg.load("run")))) < 0.03


def test_a_run_that_improves_on_its_start_ships_its_own_agent():
    agent = train(init_from=rest, log_std=-1, updates=60, learning_rate=3e-3, out="run")
    assert agent.summary.evaluation_return > agent.summary.baseline_return
    assert not np.array_equal(parameters(agent), parameters(taylorpg.load("run/start")))


def test_an_agent_in_memory_is_copied_or_else_imitated():
    train(init_from=home, out="first")
    source = taylorpg.load("first/start")
    train(init_from=source, out="same")
    assert np.array_equal(parameters(taylorpg.load("same/start")), parameters(source))
    train(init_from=source, out="other", **SAC)
    assert error(taylorpg.load("other/start")) < 0.05


def test_mixed_actions_are_copied_from_a_trace():
    def rule(observation):
        return {"dial": 2 + 2 * observation, "switches": [1, 1, 1 + (observation[0] > 0)]}

    task = lambda: gym.wrappers.TimeLimit(Dials(), 10)  # noqa: E731
    played = taylorpg.evaluate(rule, env=task, record=True)
    agent = train(task, init_from=played.steps, updates=1)
    assert agent.policy.masked and taylorpg.evaluate(agent, env=task).returns == pytest.approx(played.returns, abs=0.3)


def test_the_command_starts_from_the_trace_that_it_wrote():
    cli("eval", "tasks:home", "--env", WALK, "--trace=log.csv")
    train(init_from="log.csv", updates=1, out="run")
    assert error(taylorpg.load("run/start")) < 0.05


CLEAN = "step,observation_0,observation_1,action_0,action_1,note\n0,1.5,-2,0.25,1,é\n1,1234,0.5,-1,0,\n"
SEMICOLONS = CLEAN.replace(",", ";")


def read(content):
    Path("log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    shown = logged("log.csv", Task(Walk).interface, needs_steps=True)
    return np.hstack([shown.steps[:, None], shown.observations, shown.actions]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().replace("_", " "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("\n", ",,\n") + ",,,,,,,\n\n",
        CLEAN.replace("\n", "\n9,").replace("step", ",step")[:-2],
        CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"').replace("0.5", '"0,5"'),
        "sep=;\n" + SEMICOLONS.replace(".", ","),
        "# observations, from the rig\n" + SEMICOLONS,
    ],
    ids=lambda content: "",
)
def test_a_log_as_people_save_it_reads_as_a_clean_one(content):
    assert read(content) == [[0, 1.5, -2, 0.25, 1], [1, 1234, 0.5, -1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("action_1", "acton_1"), "no column named action_1"),
        (CLEAN.replace("note", "Action 1"), "2 columns named action_1"),
        (CLEAN.replace("note", "observation_2"), "has the column observation_2"),
        (CLEAN.replace("-2", ""), "row 2 of log.csv, observation_1 is ''"),
        (CLEAN.replace("1234", '"1,234"'), "row 3 of log.csv, observation_0 is '1,234'"),
        (SEMICOLONS.replace(".", ",").replace("1234", "1.234"), "no plain number"),
        (CLEAN.replace("0.25", "25"), "row 2 of log.csv, action_0 is '25', which lies outside"),
        (CLEAN.replace(".", ","), "Row 2 of log.csv has 8 cells"),
        (CLEAN[:-6], "Row 3 of log.csv has 4 cells"),
        (CLEAN.split("\n")[0], "no rows"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not text"),
    ],
    ids=lambda value: "",
)
def test_a_doubtful_log_is_refused_by_its_row_or_column(content, message):
    with pytest.raises(SettingError, match=message):
        read(content)


def test_a_datasets_last_observation_has_no_action():
    episodes = [SimpleNamespace(observations=POINTS[: n + 1], actions=POINTS[:n] / 9, rewards=[0] * n) for n in (3, 2)]
    shown = logged(SimpleNamespace(iterate_episodes=lambda: episodes), Task(Walk).interface, needs_steps=True)
    assert shown.steps.tolist() == [0, 1, 2, 0, 1] and shown.actions == pytest.approx(shown.observations / 9)


def test_a_bad_start_leaves_no_run_behind():
    with pytest.raises(SettingError, match="no column named observation_0"):
        train(init_from={"x": [1]}, out="run")
    train(out="run")
