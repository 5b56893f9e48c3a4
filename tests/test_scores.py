"""A run has a score if it can have one, and the score means what it seems to."""

import csv
import errno
import fcntl
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import ROOT, cli, cli_json, train
from gymnasium import spaces
from tasks import Constant, Counter, Sign

import taylorpg
from taylorpg.evaluation import playing
from taylorpg.settings import Settings
from taylorpg.storage.results import CURVE_POINTS, FINISHED, Result
from taylorpg.storage.run import RunFolder
from taylorpg.storage.study import Entry, StudyFolder
from taylorpg.study.plan import read_plan


def text_of(path, *flags):
    page = Path(cli_json("report", path, *flags)["report"]).read_text(encoding="utf-8")
    return " ".join(page.replace("&#39;", "'").replace("&#34;", '"').split())


@pytest.mark.parametrize(
    ("endings", "score"),
    [
        ({100: 1, 900: 2, 901: 4, 1000: 6}, 5),
        ({100: 1, 790: 2, 850: 4, 900: 6}, 5),
        ({3: 7}, 7),
        ({500: 2, 1200: 9}, 2),
        ({}, None),
    ],
)
def test_the_final_return_is_of_the_last_tenth_that_has_episodes(endings, score):
    run = RunFolder(".")
    run.episodes.append({"steps": list(endings), "return": list(endings.values())})
    assert run.final_return(1000) == score


def test_a_run_whose_episodes_all_end_before_its_last_tenth_has_a_score():
    assert train(lambda: Counter(length=50), out="run").summary.final_return == 50
    assert "Final return 50" in text_of("run")


def test_a_study_that_stored_no_score_for_such_a_run_is_scored_from_its_curve():
    shutil.copytree(ROOT / "tests/stored/study-0.3.0", "out")
    with Path("out/curves.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    with Path("out/curves.csv").open("w", newline="") as file:
        emptied = [[key, status, "", "", 5, 17, *[""] * 48] for key, status, *_ in rows]
        csv.writer(file, lineterminator="\n").writerows([header, *emptied])
    assert [entry.result.final_return for entry in StudyFolder(Path("out")).read().entries] == [17] * 4


class PaidAtTheEnd(Counter):
    def step(self, action):
        observation, _, ended, *rest = super().step(action)
        return observation, float(ended), ended, *rest


def test_a_long_episode_is_played_whole(caplog):
    def task():
        return PaidAtTheEnd(length=10_500)

    result = taylorpg.evaluate(train(task, out="run", eval_every=256, eval_episodes=1), env=task, episodes=1)
    assert [row["mean_return"] for row in RunFolder("run").evaluations.rows()] == [1]
    assert (result.mean_return, result.mean_length, result.unfinished, caplog.text) == (1, 10_500, 0, "")


def test_endless_episodes_are_cut_alike_with_a_warning_that_names_the_setting(caplog, monkeypatch):
    monkeypatch.setattr(playing, "LONGEST_EPISODE", 300)
    monkeypatch.setattr(playing, "STEPS_WITHOUT_LIMIT", 30)
    result = taylorpg.evaluate(train(Constant), env=Constant, episodes=3)
    assert (result.returns, result.unfinished) == ([30] * 3, 3)
    (warning,) = caplog.messages
    assert "eval_max_steps" in warning


class Alternate(gym.Env):
    """Pays for each change of action in 20 steps, and shows nothing: sampling scores 10, and any fixed action 1."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.last = 0, None
        return 0, {}

    def step(self, action):
        reward, self.last, self.t = float(action != self.last), action, self.t + 1
        return 0, reward, self.t == 20, False, {}


def test_a_task_of_fixed_length_that_needs_sampled_actions_gets_the_hint(caplog):
    agent = train(Alternate, out="run", eval_every=256, eval_episodes=1)
    for subject in (agent, "run", "run/best"):
        caplog.clear()
        assert taylorpg.evaluate(subject, env=Alternate, episodes=3).mean_return == 1
        assert "deterministic=False" in caplog.text


def test_a_low_score_that_sampling_would_not_raise_gets_no_hint(caplog):
    train(Sign, out="run")
    assert taylorpg.evaluate("run", env=lambda: Sign(lambda age, x, reward: (x, 0.0))).mean_return == 0
    assert not caplog.text


def invented_results(study, score):
    """The folder of a study file whose runs ended at `score(settings)`, plus their seed."""
    Path("s.toml").write_text(f"tasks = ['Pendulum-v1']\nseeds = 3\n{study}")
    plan, folder = read_plan(Path("s.toml")), StudyFolder(Path("s"))
    entries = [Entry(c.task, c.method, f"k{n}", c.settings.to_mapping(), 100) for n, c in enumerate(plan.cells)]
    folder.write_plan("s", plan.baseline, entries)
    for entry in entries:
        final = score(Settings.from_mapping(entry.settings)) + entry.settings["seed"]
        folder.records.append(entry.key, Result(FINISHED, final, np.linspace(0, final, CURVE_POINTS).tolist()))
    return folder.path


@pytest.mark.parametrize(
    "study",
    [
        "methods = ['auto']\n[grid]\nenv_kwargs = [{g = 1.0}, {g = 9.0}]",
        "methods = ['auto']\n[grid]\nwrappers = [[], ['ClipReward(-1, 0)']]",
        "[methods.whole]\n[methods.brief]\nenv_kwargs = {max_episode_steps = 20}",
    ],
)
def test_methods_on_different_tasks_are_not_ranked(study):
    text = text_of(invented_results(study, lambda settings: 100.0 * sum(repr(settings.task).encode())))
    assert "cannot be ranked" in text
    assert "it scores" not in text
    assert "Interquartile mean</th>" not in text


def test_methods_are_still_ranked_within_each_variant_of_a_task():
    study = "methods = ['plain', 'auto']\nbaseline = \"auto env_kwargs={'g': 1.0}\"\n"
    study += "[grid]\nenv_kwargs = [{g = 1.0}, {g = 9.0}]"
    text = text_of(invented_results(study, lambda s: 100 * s.task.env_kwargs["g"] + 20 * s.discount.is_automatic))
    for g in (1.0, 9.0):
        assert f'<h2>Pendulum-v1 env_kwargs={{"g": {g}}}</h2>' in text
        assert f"plain env_kwargs={{'g': {g}}} against auto env_kwargs={{'g': {g}}}: it scores lower" in text
    assert text.count("it scores") == 2


def test_resuming_a_finished_run_says_so_and_how_to_extend_it():
    train(out="run")
    said = cli("resume", "run").stdout
    assert "already finished" in said
    assert "steps/s" not in said
    assert cli_json(*said.rpartition("taylorpg ")[2].split())["steps"] == 512
    shutil.rmtree("run/checkpoints")
    assert "--init-from run" in cli("resume", "run").stdout


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_lock_that_another_machine_left_is_named_where_there_is_no_flock(monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    train(out="run", callback=lambda progress: False)
    Path("run/.lock").write_text("4242\nanother-node\n")
    with pytest.raises(taylorpg.RunError, match=r"delete run/\.lock"):
        taylorpg.resume("run")
    Path("run/.lock").unlink()
    assert taylorpg.resume("run", progress=False).summary.steps == 256
