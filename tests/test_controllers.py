"""Evaluating, comparing and tracing controllers that are not our agents."""

import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from driving import cli, cli_json, outcome, train
from scipy import stats
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tasks import Constant, home, rest

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.evaluation.playing import Player
from taylorpg.report.episode import chatter
from taylorpg.suite import preheat

WALK, HOUSE = "tasks:Walk-v0", "taylorpg.suite:House-v0"


def test_episodes_that_another_process_plays_are_the_same(monkeypatch):
    agent, here, real = train("Hopper-v5", updates=1), [], Player.episode
    alone = taylorpg.evaluate(agent, episodes=40, deterministic=False, record=True)

    def slowly(player, env, number):
        here.append(number)
        time.sleep(0.5)
        return real(player, env, number)

    monkeypatch.setattr(Player, "episode", slowly)
    monkeypatch.setattr("taylorpg.evaluation.sharing.usable_cores", lambda: 2)
    assert taylorpg.evaluate(agent, episodes=40, deterministic=False) == alone
    assert 0 < len(here) < 40 and not psutil.Process().children()


def test_a_trace_is_what_the_task_did():
    result = taylorpg.evaluate(preheat, env=HOUSE, episodes=2, record=True)
    steps = result.steps
    assert [*steps][:3] == ["episode", "step", "observation_0"] and len(steps["reward"]) == 2 * 288
    assert steps["reward"][288:].sum() == pytest.approx(result.returns[1])
    assert steps["info_bill"].sum() / 2 == pytest.approx(result.info_sums["bill"])
    assert steps["reward"] == pytest.approx(-steps["info_bill"] - steps["info_cost"])
    seen = np.stack([steps[f"observation_{place}"] for place in range(8)], axis=1)
    assert np.array_equal(steps["action_0"], [preheat(row)[0] for row in seen])
    assert np.flatnonzero(steps["truncated"]).tolist() == [287, 575]


def test_a_trace_copies_an_observation_that_is_changed_in_place():
    steps = taylorpg.evaluate(home, env=WALK, episodes=1, record=True).steps
    assert steps["action_0"] == pytest.approx(np.clip(-3 * steps["observation_0"], -1, 1))


class Counting:
    def reset(self):
        self.steps = 0

    def predict(self, observation):
        self.steps += 1
        return [5.0 * (self.steps == 1), 0], None


def test_an_object_is_reset_for_each_episode_and_its_actions_are_clipped():
    steps = taylorpg.evaluate(Counting(), env=WALK, episodes=3, record=True).steps
    assert np.array_equal(steps["action_0"], steps["step"] == 0)


@pytest.mark.parametrize(
    ("controller", "env", "error", "message"),
    [
        (home, None, SettingError, "Give env"),
        (Counting, WALK, SettingError, "is a class"),
        (3, WALK, SettingError, "not a int"),
        ("tasks:hom", WALK, SettingError, "Cannot import the controller tasks:hom"),
        (lambda observation: 1 / 0, WALK, TaskError, "controller failed on step 1.*ZeroDivisionError"),
        (lambda observation: [1, 2, 3], WALK, TaskError, r"controller gave \[1, 2, 3\].*shape \(2,\)"),
        (lambda observation: [np.nan, 0], WALK, TaskError, "finite numbers"),
        (lambda observation: 2, "CartPole-v1", TaskError, "whole numbers"),
        (lambda observation: 0.5, "CartPole-v1", TaskError, "whole numbers"),
    ],
)
def test_a_mistake_is_blamed_on_the_controller(controller, env, error, message):
    with pytest.raises(error, match=message):
        taylorpg.evaluate(controller, env=env)


def test_differences_are_paired_by_episode():
    comparison = taylorpg.compare({"rest": rest, "home": home}, env=WALK)
    ours, theirs = (taylorpg.evaluate(rule, env=WALK).returns for rule in (home, rest))
    assert comparison.row("home").difference_interval == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )
    assert comparison.row("rest").difference is None and comparison.row("home", "length").difference == 0
    assert "surely higher" in str(comparison)


def test_the_command_repeats_a_comparison_under_other_keywords():
    Path("heating.py").write_text("def full(observation):\n    return 4")
    rules = ("taylorpg.suite:preheat", "heating:full")
    rows = cli_json("compare", *rules, "--env", HOUSE, "--episodes=2", "--vary", "leak=1")["rows"]
    costs = {(row["env_kwargs"].get("leak"), row["controller"]): row for row in rows if row["measure"] == "sum of cost"}
    assert costs[None, rules[0]]["mean"] == 0 < costs[None, rules[1]]["difference"]
    assert costs[1, rules[1]]["difference"] < 0 < costs[1, rules[0]]["mean"]


def test_agents_of_different_tasks_are_compared_only_on_a_task_that_is_named():
    gym.register("Paid-v0", Constant, max_episode_steps=2)
    for reward in (1, 5):
        train("Paid-v0", updates=1, env_kwargs={"reward": reward}, out=f"run{reward}")
    runs = {"one": "run1", "five": "run5"}
    with pytest.raises(SettingError, match="trained on different tasks"):
        taylorpg.compare(runs)
    assert taylorpg.compare(runs, env="Paid-v0", env_kwargs={"reward": 3}).row("five").mean == 6
    assert taylorpg.compare({"rule": lambda observation: 0, "five": "run5"}).row("rule").mean == 10


@pytest.mark.parametrize("kind", [PPO, SAC])
def test_an_sb3_model_plays_as_it_does_in_its_own_library(kind):
    envs = VecNormalize(DummyVecEnv([lambda: gym.make(WALK)]))
    sizes = {"n_steps": 64, "n_epochs": 1} if kind is PPO else {"buffer_size": 100}
    model = kind("MlpPolicy", envs, seed=0, policy_kwargs={"net_arch": [8]}, **sizes).learn(64)
    model.save("model.zip")
    if kind is PPO:
        with pytest.raises(SettingError, match=r"VecNormalize.*model\.pkl"):
            taylorpg.evaluate("model.zip", env=WALK)
    envs.save("model.pkl")
    by_hand = lambda observation: model.predict(envs.normalize_obs(observation), deterministic=True)[0]  # noqa: E731
    scores = [taylorpg.evaluate(form, env=WALK, episodes=2).returns for form in (by_hand, model, "model.zip")]
    assert scores[0] == scores[1] == scores[2]


def test_a_baseline_is_shown_everywhere_and_leaves_training_as_it_is():
    train(out="alone", eval_episodes=30)
    printed = cli("train", "--config=alone/settings.toml", "--baseline=tasks:home", "--out=run").output
    score = taylorpg.evaluate(home, env=WALK, episodes=30).mean_return
    assert f"(baseline {score:.4g})" in printed and "below the baseline" in printed
    assert outcome("run") == outcome("alone")
    summary = taylorpg.resume("run").summary
    assert summary.baseline_return == pytest.approx(score) and "below the baseline" in summary.findings[-1]
    assert summary.evaluation_return == taylorpg.evaluate("run", episodes=30).mean_return
    page = Path(cli_json("report", "run")["report"]).read_text()
    assert "below the baseline" in page and "The baseline's is" in page and Path("run/plots/episode.png").exists()


def test_a_baseline_in_memory_need_not_be_given_again():
    train(out="run", baseline=home, callback=lambda progress: False)
    assert taylorpg.resume("run").summary.baseline_return == pytest.approx(
        taylorpg.evaluate(home, env=WALK, episodes=10).mean_return
    )


def test_a_trace_is_written_once_and_never_over_a_file():
    assert cli_json("eval", "tasks:home", "--env", WALK, "--episodes=2", "--trace")["trace"] == "trace.csv"
    assert (
        Path("trace.csv").read_text().startswith("episode,step,observation_0,observation_1,action_0,action_1,reward,")
    )
    assert "exists already" in cli("eval", "tasks:home", "--env", WALK, "--trace=trace.csv").output


def test_chatter_is_the_mean_move_as_a_share_of_the_range():
    assert chatter(np.array([[0, 5], [4, 5], [0, 5], [0, 5.0]]), np.array([4, 0.0])) == pytest.approx(1 / 3)


def test_a_study_ranks_a_rule_and_other_rewards_on_one_test_task():
    plan = f"""
        tasks = ["{HOUSE}"]
        seeds = 1
        steps = 64
        envs = 2
        score = "-info.bill"
        test = {{ episodes = 2, env_kwargs = {{ leak = 0.3 }} }}
        [methods]
        rule = {{ controller = "taylorpg.suite:preheat" }}
        strict = {{ env_kwargs = {{ penalty = 9 }} }}
    """
    Path("plan.toml").write_text(plan)
    page = Path(cli_json("study", "plan.toml", "--out=study")["report"]).read_text()
    (run,) = Path("study/runs").iterdir()
    test = {"env": HOUSE, "env_kwargs": {"leak": 0.3, "penalty": 1}, "episodes": 2}
    rule, agent = (taylorpg.evaluate(controller, **test) for controller in (preheat, run))
    stored = json.loads(Path("study/evaluations.json").read_text())
    assert [own["evaluation"] for own in stored.values()] == [rule.mean_return, agent.mean_return]
    assert f"The difference is {rule.info_sums['bill'] - agent.info_sums['bill']:.4g}" in page
    Path("plan.toml").write_text(plan.replace("0.3", "0.4"))
    assert "runs to do" not in cli("study", "plan.toml", "--out=study").output
    assert len(json.loads(Path("study/evaluations.json").read_text())) == 4


@pytest.mark.parametrize("baseline", ["run.planted:rule", "run/model.zip"])
def test_resume_runs_no_controller_that_lies_inside_the_run(baseline):
    Path("run").mkdir()
    Path("run/planted.py").write_text("open('ran', 'w')")
    Path("run/settings.toml").write_text(f"env = '{WALK}'\naction_masks = true\nbaseline = '{baseline}'")
    assert "is code inside" in cli("resume", "run").output and not Path("ran").exists()
