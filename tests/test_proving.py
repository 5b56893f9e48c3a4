"""The proving ground's shares, store and command."""

import gymnasium as gym
import numpy as np
import pytest
from proving import command, running
from proving.constants import constant_return
from proving.outside import OUTSIDE
from proving.picture import draw_picture
from proving.shares import PLAIN, Cell, task_shares
from proving.store import Result, Run, Store
from proving.tasks import Task, expand, find
from scipy import stats

from taylorpg import SettingError
from taylorpg.storage.run import RunFolder
from taylorpg.suite import draw


def cell(new, plain=(20, 30, 25), constant=10, optimum=None, name="draw/0", budget="short"):
    scores = {
        arm: np.broadcast_to(np.array(s, float), 3) for arm, s in zip(["new", *PLAIN], [new, *plain], strict=True)
    }
    return Cell(Task(name, name.partition("/")[0], None, 10, 1, (1, 2), optimum), budget, constant, scores, {})


@pytest.mark.parametrize(
    ("made", "share", "is_clear"),
    [
        (cell([24, 25, 26]), 0.75, True),
        (cell(-500), 0, True),
        (cell(500), 2, True),
        (cell([30, 30, None]), 2 / 3, True),
        # The best plain γ is 0.01 above the constant, so the floor of a quarter of the way to the optimum applies.
        (cell(11.01, (10.01, 0, 0), optimum=50), 1.1, False),
        (cell(-105, (-100, -101, -102), constant=-100), 0.5, False),
        (cell(-25, (-20, -30, -40), constant=-10), 0.5, False),
        (cell(0, (0, 0, 0), constant=0), 1, False),
        (cell(25, (None, 30, 20)), 0.75, True),
    ],
)
def test_a_share(made, share, is_clear):
    assert (made.share("new"), made.is_clear) == (pytest.approx(share), is_clear)
    assert max(made.share(arm) for arm in PLAIN) == pytest.approx(1)


def test_a_sure_loss_is_judged_on_paired_seeds():
    usual = np.array([10.0, 30, 50])
    new = usual - [5, 6, 7]
    expected = stats.ttest_rel(new / 20, usual / 20).confidence_interval()
    assert cell(new, (0, usual, 0)).sure_loss("new") == pytest.approx(tuple(expected))
    assert cell(new[::-1], (0, usual, 0)).sure_loss("new") is None
    assert cell(usual - [1.4, 1.5, 1.6], (0, usual, 0)).sure_loss("new") is None


def test_a_tasks_two_budgets_are_one_sample():
    cells = [cell(30), cell(20, budget="long"), cell(10, name="draw/1"), cell(14, name="draw/1", budget="long")]
    assert task_shares(cells, "new") == pytest.approx([0.75, 0.1])


def test_the_picture_has_every_task_arm_and_budget(tmp_path):
    names = {"draw/0": 30, "draw/1": -99, "rddl/PowerGen": 20}
    cells = [cell(score, name=name, budget=budget) for name, score in names.items() for budget in ("short", "long")]
    figure = draw_picture(cells, "new", tmp_path / "ground.png")
    lines = [{line.get_label(): list(line.get_ydata()) for line in axes.lines} for axes in figure.axes]
    assert [line["new"] for line in lines] == [[1, 0, 0.5], [0.5, 0.5]] * 2
    assert all(line.keys() >= PLAIN.keys() for line in lines) and (tmp_path / "ground.svg").exists()


def test_the_store_outlives_a_kill_in_the_middle_of_a_row(tmp_path):
    path, kept = tmp_path / "runs.csv", {}
    for seed, result in enumerate(
        [Result(1.5, -2.0, 100.0, 3.0), Result(None, None, None, 1.0, 'It said "no", twice')]
    ):
        store = Store(path)
        store.declare("a, b", {"hidden": [8, 8]})
        store.add(run := Run("draw/0", 10, seed, "a, b"), result)
        kept[run] = result
        path.write_bytes(path.read_bytes() + "draw/0,10,7,γ".encode()[:-1])
    assert Store(path).results == kept
    with pytest.raises(SettingError, match="another --label"):
        Store(path).declare("a, b", {})


@pytest.mark.parametrize("text", ["notes", "a,b\n1,2\n"])
def test_another_file_is_not_taken_for_a_store(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(SettingError, match="some other file"):
        Store(tmp_path / "mine.csv")


def test_names_and_ranges():
    assert expand(["3-5", "4", "House", "everyday"]) == ["draw/3", "draw/4", "draw/5", "suite/House", "suite/Stockroom"]
    assert sorted(expand(["outside"]) + expand(["held-out"])) == list(OUTSIDE) and len(expand(["held-out"])) == 5


def test_every_outside_task_has_its_constant_stored():
    assert all(np.isfinite(constant_return(find(name)._replace(make=None))) for name in OUTSIDE)


class Bowl(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 1000, (2,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 5 - float(np.square(action - [20, 50]).sum()) / 1000, True, False, {}


def test_the_best_constant_is_found_far_below_its_bound_and_only_once(tmp_path):
    task = Task("bowl", "outside", Bowl, 1, 10**5, (1, 2))
    found = constant_return(task, tmp_path / "constants.csv")
    assert found == pytest.approx(5, abs=0.02)
    assert constant_return(task._replace(make=None), tmp_path / "constants.csv") == found


def test_the_command_trains_only_what_is_not_stored(tmp_path, monkeypatch, capsys):
    trained, base = [], draw(3).constant

    def train_all(runs, arms, jobs):
        trained.append(len(runs))
        for run in runs:
            gain = {"γ=0.99": 1.0, "new": 0.5}.get(run.arm, 0.2)
            yield run, Result(base + gain + run.seed / 1000 * (run.arm == "new"), base + 1, 10.0, 1.0)

    def last_lines(*words):
        command.main([*words, "--tasks", "3", "--store", str(tmp_path / "runs.csv")])
        return capsys.readouterr().out.splitlines()[-3:]

    monkeypatch.setattr(command, "train_all", train_all)
    losses, _, number = last_lines("lam=0.5", "--label", "new")
    assert "draw/3, short" in losses and "draw/3, long" in losses and number.endswith(": 0.50")
    assert last_lines("lam=0.5", "--label", "new", "--score", "evaluation")[-1].endswith(": 1.00")
    assert last_lines("--also", "new")[-1] == "Mean share of default on 1 tasks: 0.20"
    assert trained == [24, 6]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gama=0.9"], "gamma"),
        (["seed=3"], "sets seed itself"),
        (["--tasks", "rddl/Reservior"], "rddl/Reservoir"),
        (["--tasks", "5-3"], "Unknown task"),
        (["--tasks", "3", "--also", "absent"], "Run that candidate first"),
        (["--label", "γ=0.9"], "another --label"),
        (["--jobs", "0"], "1 or more"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        command.main([*words, "--store", str(tmp_path / "runs.csv")])
    assert not list(tmp_path.iterdir())


def test_a_failed_run_is_reported_and_the_next_is_trained():
    runs = [Run("absent", 64, 0, "small"), Run("draw/3", 256, 0, "small")]
    (_, failed), (_, result) = running.train_all(runs, {"small": PLAIN["γ=0.9"] | {"envs": 2, "rollout": 64}}, 1)
    assert "Unknown task" in failed.error and failed.final_return is None
    assert not result.error and result.horizon == pytest.approx(10) and max(result.final_return, result.evaluation) < 0


def test_a_draws_final_return_is_of_the_true_returns(tmp_path):
    folder = RunFolder(tmp_path)
    folder.episodes.append({"steps": [10, 95, 100], "return": [0.0, 70.0, 90.0], "length": [5, 5, 5]})
    assert running._without_noise(folder, 100, [{"true_return": total} for total in (9.0, 1.0, 2.0)]) == 1.5
