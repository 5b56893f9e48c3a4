"""SAC as users meet it. test_off_policy.py has its parts."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from driving import cli, cli_json, outcome, parameters, python
from gymnasium import spaces
from tasks import Walk, home, rest

import taylorpg
from taylorpg import Expansion, RunError, SettingError, exact
from taylorpg.learners import make_learner
from taylorpg.learners.off_policy.action_values import States
from taylorpg.storage.run import RunFolder
from taylorpg.training.state import load_state

# Equal sizes let tests share compiled code.
SMALL = {"algo": "sac", "hidden": [32], "minibatch": 32, "gradient_steps": 1, "workers": 1, "progress": False}


def train(env="tasks:Walk-v0", updates=10, **options):
    return taylorpg.train(env, **SMALL | {"steps": 96 * updates} | options)


def stop_after(updates):
    return lambda progress: progress.steps < 96 * updates


def whole_outcome(run):
    """With the replay, however it was cut into chunks."""
    chunks = [taylorpg.storage.files.read_tensors(path)[0] for path in sorted(RunFolder(run).replay.iterdir())]
    return outcome(run), {name: b"".join(chunk[name].tobytes() for chunk in chunks) for name in chunks[0]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train(updates=30, out=(folder := tmp_path_factory.mktemp("sac") / "run"))
    return folder


def test_it_learns_and_the_last_episodes_are_the_winners(run):
    agent, best, idle = (taylorpg.evaluate(own, env="tasks:Walk-v0").mean_return for own in (run, home, rest))
    assert agent - idle > 0.8 * (best - idle)
    rows = list(RunFolder(run).metrics.rows())
    assert [rows[0][f"{name}_horizon"] for name in ("short", "usual", "long")] == [3, 20, 50]
    assert all(np.isfinite([row[f"{name}_return"] for row in rows[:20]]).any() for name in ("short", "usual", "long"))
    assert (
        len({row["horizon"] for row in rows[23:]}) == 1 and np.isnan([row["usual_return"] for row in rows[23:]]).all()
    )


def test_a_stopped_run_resumes_exactly_whatever_the_workers(run):
    train(updates=30, out="cut", callback=stop_after(7))
    taylorpg.resume("cut", callback=stop_after(17), workers=2)
    taylorpg.resume("cut")
    assert whole_outcome("cut") == whole_outcome(run)


def test_each_step_is_saved_once_and_a_checkpoint_does_not_grow(run):
    folder = RunFolder(run)
    spans = [[*map(int, path.stem.split("-"))] for path in sorted(folder.replay.iterdir())]
    assert spans == [[96 * tenth, 96 * (tenth + 1)] for tenth in range(10)]
    assert not any(name.startswith("learner.replay") and x.ndim for name, x in folder.read_checkpoint().tensors.items())


def test_a_full_replay_forgets_and_still_resumes_exactly():
    train(updates=20, replay=300, gamma=0.9, out="whole")
    train(updates=20, replay=300, gamma=0.9, out="cut", callback=stop_after(13))
    assert len(list(RunFolder("whole").replay.iterdir())) <= 4
    # The run falls back to the checkpoint before, whose part of the replay must still be there.
    RunFolder("cut").checkpoint_files()[0].write_bytes(b"")
    taylorpg.resume("cut")
    assert outcome("cut") == outcome("whole")


def test_a_lost_replay_is_named_and_the_agent_still_loads():
    train(out="run", callback=stop_after(4))
    sorted(RunFolder("run").replay.iterdir())[1].unlink()
    with pytest.raises(RunError, match="lacks part of the replay"):
        taylorpg.resume("run")
    assert taylorpg.load("run").predict([0.0, 1.0]).shape == (2,)


def test_the_agent_loads_without_jax_and_exports(run):
    python(
        "-c", f"import sys, taylorpg; taylorpg.load({str(run)!r}).predict([1.0, 2.0]); assert 'jax' not in sys.modules"
    )
    session = onnxruntime.InferenceSession(taylorpg.export(run, "agent.onnx"))
    observations = np.random.default_rng(0).normal(0, 0.3, (50, 2)).astype(np.float32)
    wanted = taylorpg.load(run).predict(observations)
    assert session.run(None, {"observation": observations})[0] == pytest.approx(wanted, abs=1e-4)


def test_the_report_shows_the_race_and_horizon_points_to_it(run):
    assert cli("report", run).exit_code == 0 and (run / "plots" / "temperature.png").exists()
    assert "taylorpg report" in cli("horizon", run).output


def test_init_from_keeps_the_actor_while_the_critics_catch_up(run):
    source = taylorpg.load(run)
    early = train(updates=40, init_from=run, warmup=0, callback=stop_after(4))
    assert np.array_equal(parameters(early), parameters(source))
    later = train(updates=40, init_from=run, warmup=0, callback=stop_after(8))
    assert not np.array_equal(parameters(later), parameters(source))


def test_a_study_runs_it_by_name():
    sizes = "\n".join(f"{name} = {SMALL[name]}" for name in ("hidden", "minibatch", "gradient_steps"))
    Path("plan.toml").write_text(f'tasks = ["Pendulum-v1"]\nmethods = ["sac"]\nseeds = 1\nsteps = 700\n{sizes}')
    cli_json("study", "plan.toml", "--out=study")
    (folder,) = Path("study/runs").iterdir()
    assert RunFolder(folder).read_settings().describe("it") == "it with SAC: an automatic horizon"


class Finite(gym.Env):
    def __init__(self, mdp):
        self.mdp, self.observation_space, self.action_space = mdp, spaces.Discrete(mdp.states), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(self.mdp.states)
        return self.state, {}

    def step(self, action):
        reward, edges = self.mdp.rewards[self.state, action], self.mdp.transitions[self.state, action].cumsum()
        following = np.searchsorted(edges, self.np_random.random())
        self.state = following % self.mdp.states
        return self.state, reward, following == self.mdp.states, False, {}


def q_values(run, states):
    folder, policy = RunFolder(run), taylorpg.load(run).policy
    settings = folder.read_settings()
    learner = make_learner(policy.architecture, settings)
    (entrant,) = load_state(folder, folder.read_checkpoint(), learner, policy.architecture, settings).learner.entrants
    inputs = policy.inputs(np.eye(states), np.zeros(states))
    chances = np.exp(policy.distribution(policy.encode(inputs)).logits[:, 0].astype(float))
    seen, shares = States(inputs.vector, None, None, np.zeros(states, int)), learner.discounts[0].rho ** np.arange(3)
    outputs = [learner.action_values.q(entrant.critics[0].average, seen, np.full((states, 1), a)) for a in (0, 1)]
    heads = entrant.scale.values(np.stack(outputs, axis=1))
    return heads @ shares[: heads.shape[-1]], chances / chances.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("order", [pytest.param(0, marks=pytest.mark.acceptance), 2])
def test_its_q_values_are_the_exact_ones(order):
    rng = np.random.default_rng(0)
    mdp = exact.MDP(0.97 * rng.dirichlet(np.full(4, 0.3), (4, 2)), rng.uniform(0, 2, (4, 2)))
    task = lambda: gym.wrappers.TimeLimit(Finite(mdp), 7)  # noqa: E731
    train(task, updates=100, gamma=0.6, gamma_prime=0.9, order=order, lam=0, out="run")
    learnt, policy = q_values("run", mdp.states)
    wanted = [exact.taylor_q_value(mdp, policy, Expansion(0.6, 0.9, k)) for k in range(4)]
    assert learnt == pytest.approx(wanted[order], rel=0.05)
    assert learnt != pytest.approx(wanted[order + 1], rel=0.05)


class Dials(gym.Env):
    """Pays for a dial at the cue, for two switches that agree, and for the lever that the mask does not forbid."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(dial=spaces.Box(0, 4, (1,)), switches=spaces.MultiDiscrete([2, 2, 3]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.choice([-0.5, 0.5])
        return np.array([self.cue], np.float32), {}

    def action_masks(self):
        return np.array([1, 1, 1, 1, 1, 1, self.cue > 0], bool)

    def step(self, action):
        first, second, lever = action["switches"]
        assert lever < 2 or self.cue > 0
        reward = (first == second) + lever / 2 - abs(action["dial"][0] - 2 - 2 * self.cue)
        return self.reset()[0], float(reward), False, False, {}


def test_mixed_actions_whose_entries_interact_are_learnt_within_their_masks():
    agent = train(task := lambda: gym.wrappers.TimeLimit(Dials(), 10), updates=30, gamma=0.5)
    assert taylorpg.evaluate(agent, env=task).mean_return > 15.5
    session = onnxruntime.InferenceSession(taylorpg.export(agent, "agent.onnx"))
    cue, mask = np.array([[0.5]], np.float32), np.ones((1, 7), bool)
    dial, switches = session.run(None, {"observation": cue, "action_mask": mask})
    wanted = agent.predict(cue, action_mask=mask)
    assert dial == pytest.approx(wanted["dial"], abs=1e-4) and (switches == wanted["switches"]).all()


class Patience(gym.Env):
    """Take 1 now, or save for a payment of 5 that comes at the episode's end."""

    observation_space, action_space = spaces.Box(0, 30, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = self.saved = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.t, self.saved = self.t + 1, self.saved + int(action)
        reward = 1.0 - action + 5 * self.saved * (self.t == 30)
        return np.array([self.t, self.saved], np.float32), reward, self.t == 30, False, {}


@pytest.mark.acceptance
def test_the_horizon_that_pays_wins():
    agent = train(task := lambda: gym.wrappers.TimeLimit(Patience(), 30), updates=50, out="run")
    assert list(RunFolder("run").metrics.rows())[-1]["horizon"] == 30
    assert taylorpg.evaluate(agent, env=task, episodes=1).mean_return > 100


def test_a_constant_added_to_every_reward_changes_nothing_where_all_episodes_are_as_long():
    def agent(offset):
        task = lambda: gym.wrappers.TransformReward(Patience(), lambda reward: reward + offset)  # noqa: E731
        return parameters(train(task, gamma=0.9, updates=4))

    assert agent(64) == pytest.approx(agent(0), abs=1e-4)


def test_weighting_changes_what_the_actor_learns():
    plain, weighted = (train(gamma=0.9, updates=4, **options) for options in ({}, {"weighting": "gamma"}))
    assert not np.allclose(parameters(plain), parameters(weighted))


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (lambda: "tasks:Walk-v0", {"envs": 1, "rollout": 96, "eval_every": 200, "time_limit": "observe"}),
        (lambda: gym.make_vec("tasks:Walk-v0", 3), {}),
        (lambda: "gymnax/Pendulum-v1", {}),
        (lambda: "gymnax/Pendulum-v1", {"gamma": 0.9}),
    ],
    ids=["one", "vector", "jax", "compiled"],
)
def test_every_source_of_steps_trains(env, options):
    agent = train(env(), updates=7, **options)
    assert agent.summary.steps == 672 and np.isfinite(agent.summary.final_return)
    assert agent.policy.parameters["weight1"].any()


def reshaped(**new_spaces):
    return lambda: type("Reshaped", (Walk,), new_spaces)()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Walk, {"recurrent": True}, 'no memory.*algo="ppo"'),
        (reshaped(observation_space=spaces.Box(0, 255, (32, 32, 3), np.uint8)), {}, 'images.*algo="ppo"'),
        (reshaped(action_space=spaces.Box(0, np.inf, (2,))), {}, "no bounds.*action_scale"),
        (Walk, {"epochs": 3}, "epochs belongs to algo 'ppo' or 'trpo'"),
        (Walk, {"algo": "ppo"}, "gradient_steps belongs to algo 'sac'"),
        (Walk, {"warmup": 10**6}, "would learn nothing"),
        (Walk, {"buffer_size": 10}, "called 'replay'"),
        (Walk, {"steps": 10**10, "replay": 10**9}, "GB of memory.*Lower replay"),
    ],
)
def test_what_it_cannot_do_is_refused_before_the_run_starts(env, options, message):
    with pytest.raises(SettingError, match=message):
        train(env, out="run", **options)
    assert not Path("run").exists()


def test_a_task_that_only_waits_gets_a_worker_for_each_environment(monkeypatch):
    monkeypatch.setattr("taylorpg.collect.pool.usable_cores", lambda: 2)
    processes = []
    note = lambda progress: processes.append(len(set(progress.envs.call("process"))))  # noqa: E731
    for pause in (0.005, 0):
        train("tasks:Walk-v0", updates=1, env_kwargs={"pause": pause}, workers=None, callback=note)
    assert processes == [3, 2]


@pytest.mark.parametrize(("pause", "algo", "told"), [(0.005, "ppo", True), (0, "ppo", False), (0.005, "sac", False)])
def test_ppo_points_to_sac_when_the_task_takes_nearly_all_the_time(pause, algo, told, caplog, monkeypatch):
    monkeypatch.setattr("taylorpg.training.display._SECONDS_TO_JUDGE", 0.05)
    sizes = SMALL | {"algo": algo, "envs": 3, "rollout": 32, "gradient_steps": 1 if algo == "sac" else None}
    dawdle = lambda progress: time.sleep(0.02 * (not pause))  # noqa: E731
    taylorpg.train("tasks:Walk-v0", steps=4 * 96, env_kwargs={"pause": pause}, callback=dawdle, **sizes)
    assert caplog.text.count("SAC would probably need far fewer steps") == told
