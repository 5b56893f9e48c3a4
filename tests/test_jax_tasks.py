"""Tasks in gymnax's form, compiled together with the policy."""

import collections
import types

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from driving import cli_json, outcome, train
from flax import struct
from gymnax.environments import environment, spaces
from tasks import Walk

import taylorpg
from taylorpg import TaskError
from taylorpg.collect.episodes import Episodes
from taylorpg.collect.sources import open_pool
from taylorpg.envs.task import Task
from taylorpg.learners import make_learner
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.training.setup import architecture_for


@struct.dataclass
class State(environment.EnvState):
    cue: jax.Array


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 3
    pay: float = 1.0


class Cue(environment.Environment):
    """Pays for naming a cue, and shows the step beside it."""

    default_params = Params()

    def observation_space(self, params):
        return spaces.Dict({"cue": spaces.Discrete(3), "time": spaces.Box(0, 9, (1,))})

    def action_space(self, params):
        return spaces.Discrete(3)

    def seen(self, state):
        return {"cue": state.cue, "time": jnp.array([state.time], float)}

    def reset_env(self, key, params):
        state = State(0, jax.random.randint(key, (), 0, 3))
        return self.seen(state), state

    def step_env(self, key, state, action, params):
        right, state = action == state.cue, State(state.time + 1, jax.random.randint(key, (), 0, 3))
        return self.seen(state), state, params.pay * right, jnp.array(False), {"is_success": right}


CUE = Cue()


class OwnStep(Cue):
    def step(self, *arguments):
        return super().step(*arguments)


@pytest.mark.parametrize("env", [CUE, OwnStep()], ids=["reset by us", "reset by its own step"])
def test_a_time_limit_is_a_cut_with_its_true_last_observation(env):
    task, settings = Task(env), Settings.from_mapping({"envs": 4, "rollout": 7})
    architecture, pool = architecture_for(task, settings), open_pool(task, settings.run)
    pool.start(Episodes.first(4, architecture))
    learner = make_learner(architecture, settings)
    rollout, ended = pool.collect(learner.policy(learner.initial_state()), 0)
    assert rollout.observations[:, 0, -1].tolist() == rollout.steps[:, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert rollout.next_observations[:, 0, -1].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert (rollout.truncated[:, 0].nonzero()[0].tolist(), rollout.terminated.any()) == ([2, 5], False)
    np.testing.assert_array_equal(
        rollout.rewards, rollout.observations[:-1, :, :3].argmax(-1) == rollout.actions[..., 0]
    )
    assert ended.lengths.tolist() == [3] * 8
    assert [info["is_success"] for info in ended.infos] == rollout.rewards[rollout.ended].tolist()


@pytest.mark.acceptance
def test_ones_own_task_is_learnt_by_thousands_of_copies_and_evaluated():
    agent = train(CUE, envs=2048, rollout=3, minibatch=128, updates=6, learning_rate=0.003)
    assert (agent.summary.stepping, agent.task) == ("compiled", "Cue")
    assert taylorpg.evaluate(agent, env=(CUE, Params(pay=2.0)), episodes=5).mean_return == 6


def test_a_run_with_memory_and_a_curriculum_resumes_exactly():
    def curriculum(progress):
        progress.envs.set_attr("g", progress.envs.get_attr("g")[0] - 1)

    options = {"recurrent": True, "env_kwargs": {"g": 9.0, "max_episode_steps": 21}}
    train("gymnax/Pendulum-v1", out="whole", callback=curriculum, **options)
    train("gymnax/Pendulum-v1", out="cut", callback=[curriculum, lambda p: p.steps < 128], **options)
    taylorpg.resume("cut", callback=curriculum, progress=False)
    whole, cut = (RunFolder(name).read_checkpoint().tensors for name in ("whole", "cut"))
    np.testing.assert_equal(whole | {"seconds": 0}, cut | {"seconds": 0})
    assert {row["length"] for row in RunFolder("cut").episodes.rows()} == {21}


def test_the_commands_take_one_by_name():
    result = cli_json("train", "gymnax/CartPole-v1", "--steps=4096", "--out=run")
    assert result["stepping"] == "compiled"
    assert cli_json("eval", "run", "--episodes=2")["mean_return"] > 5
    assert cli_json("horizon", "run", "--steps=3200")["verdict"]


def test_with_a_wrapper_it_is_stepped_as_any_other_task():
    agent = train("gymnax/CartPole-v1", wrappers=["FrameStackObservation(2)"], updates=1)
    assert (agent.summary.stepping, agent.policy.architecture.numbers) == ("gymnasium", 8)


class Drift:
    """In Brax's form. It pays for staying near 0, and ends beyond ±2."""

    State = collections.namedtuple("State", ["obs", "reward", "done", "metrics", "rng"])
    observation_size = action_size = 1

    def reset(self, rng):
        return self.State(
            {"x": jax.random.uniform(rng, (1,), minval=-1)}, jnp.zeros(()), jnp.zeros(()), {"x": 0.0}, rng
        )

    def step(self, state, action):
        x = state.obs["x"] + action
        return state._replace(obs={"x": x}, reward=2 - abs(x[0]), done=abs(x[0]) > 2, metrics={"x": x[0]})


@pytest.mark.acceptance
def test_a_task_in_braxs_form_is_learnt_and_cut_at_its_limit():
    agent = train((Drift(), 5), out="run", envs=256, rollout=5, minibatch=128, updates=12, learning_rate=0.01)
    assert (agent.summary.stepping, agent.task) == ("compiled", "Drift")
    lengths = [row["length"] for row in RunFolder("run").episodes.rows()]
    assert min(lengths) < max(lengths) == 5
    assert "info_x" in next(RunFolder("run").metrics.rows())
    assert taylorpg.evaluate(agent, env=(Drift(), 5), episodes=5).mean_return > 9


def test_what_is_wrong_is_named():
    for env, options, message in (
        ("gymnax/CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ((CUE, Params(pay=np.nan)), {}, "reward is nan on step 1"),
        (gymnax.make("CartPole-v1"), {"callback": lambda p: p.envs.get_attr("gravty")}, "parameters: .*gravity"),
    ):
        with pytest.raises(TaskError, match=message):
            train(env, **options)


@struct.dataclass
class Held(environment.EnvState):
    value: jax.Array


class Growing(environment.Environment):
    """Its value starts as `first(key)`, becomes `grow(value, params)`, and pays `paid(value)` for 8 steps."""

    default_params = Params(max_steps_in_episode=8)

    def __init__(self, first, grow, paid=lambda value: value):
        self.first, self.grow, self.paid = first, grow, paid

    def observation_space(self, params):
        return spaces.Box(0, 9, (1,))

    def action_space(self, params):
        return spaces.Discrete(2)

    def reset_env(self, key, params):
        return jnp.zeros(1, int), Held(0, self.first(key))

    def step_env(self, key, state, action, params):
        state = Held(state.time + 1, self.grow(state.value, params))
        return jnp.array([state.time / 2]), state, self.paid(state.value), jnp.array(False), {}


def returns_in_training_and_evaluation(env):
    agent = train(env, out="run", updates=1)
    assert agent.summary.stepping == "compiled"
    trained = {row["return"] for row in RunFolder("run").episodes.rows()}
    return trained | {taylorpg.evaluate(agent, env=env, episodes=2).mean_return}


@pytest.mark.parametrize(
    ("env", "total"),
    [
        (Growing(lambda key: 0, lambda x, _: x + 0.25), 9),
        (Growing(lambda key: 0.5, lambda x, _: (2 * x).astype(int)), 255),
        (Growing(lambda key: (0, 0), lambda x, _: (x[0] + 0.25, x[0]), lambda x: x[1]), 7),
        (Growing(lambda key: 0, lambda x, _: x + jnp.uint8(128)), 512),
        (Growing(lambda key: 0, lambda x, _: x + jnp.full(2, 0.25), jnp.sum), 18),
    ],
    ids=["integer to float", "float to integer", "a step later", "bytes that wrap", "number to array"],
)
def test_a_state_whose_type_changes_gives_the_tasks_own_result(env, total):
    assert returns_in_training_and_evaluation(env) == {total}


def test_a_users_64_bits_hold_inside_their_task():
    env = Growing(lambda key: jnp.array(1e9), lambda x, _: x + 0.25, lambda x: x - 1e9)
    with jax.enable_x64(True):
        assert returns_in_training_and_evaluation(env) == {9}
        assert {array.dtype.name for array in taylorpg.load("run").policy.parameters.values()} == {"float32"}
    with pytest.raises(taylorpg.RunError, match="jax_enable_x64"):
        taylorpg.resume("run", env=env, steps=128)


def test_a_users_matmul_precision_holds_in_their_task_and_not_in_the_policy(monkeypatch):
    in_task, in_policy, decide = set(), set(), Policy.decide

    def noting(seen, result):
        seen.add(jax.config.jax_default_matmul_precision)
        return result

    monkeypatch.setattr(Policy, "decide", lambda *arguments: noting(in_policy, decide(*arguments)))
    with jax.default_matmul_precision("highest"):
        returns_in_training_and_evaluation(Growing(lambda key: 0.0, lambda x, _: noting(in_task, x)))
    assert (in_task, in_policy) == ({"highest"}, {None})


class Precise(Walk):
    """Pays 1 if JAX is in 64 bits, and 2 more if its products are exact."""

    def step(self, action):
        observation, *_ = super().step(action)
        reward = (jnp.zeros(1).dtype == "float64") + 2 * (jax.config.jax_default_matmul_precision == "highest")
        return observation, float(reward), True, False, {}


def test_a_users_precision_in_jax_reaches_the_workers(caplog):
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        assert train(Precise, workers=2, updates=1).summary.final_return == 3
    assert "one process" not in caplog.text


@pytest.mark.acceptance
def test_a_key_in_the_state_is_carried_and_resumed():
    env = Growing(lambda key: key, lambda key, _: jax.random.split(key)[0], jax.random.uniform)
    train(env, out="whole", rollout=6, minibatch=24)
    agent = train(env, out="cut", rollout=6, minibatch=24, callback=lambda progress: False)
    taylorpg.resume("cut", env=env)
    assert outcome("cut") == outcome("whole")
    assert len(set(taylorpg.evaluate(agent, env=env, episodes=3).returns)) == 3


class Playground(Drift):
    """In MuJoCo Playground's form. It counts its steps, and pays 0.5 for each."""

    _config = types.SimpleNamespace(episode_length=12, action_repeat=3)

    def reset(self, rng):
        return self.State({"state": jnp.zeros(1), "privileged_state": jnp.zeros(5)}, 0, False, {}, rng)

    def step(self, state, action):
        return state._replace(obs=jax.tree.map(lambda x: x + 1, state.obs), reward=state.reward * 0 + 0.5)


def test_playgrounds_config_is_applied_and_its_privileged_state_is_hidden():
    assert returns_in_training_and_evaluation(Playground()) == {6}
    interface = taylorpg.load("run").policy.architecture.interface
    assert (interface.time_limit, [part.path for part in interface.observations.parts]) == (4, [("state",)])


def test_a_playground_run_of_format_2_is_told_how_to_keep_its_time_limit(monkeypatch):
    class Public(Playground):
        _config = types.SimpleNamespace(episode_length=12, action_repeat=1)

    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr("taylorpg.storage.files.FORMAT", 2)
        train((Public(), 1000), out="run", updates=1)
    with pytest.raises(taylorpg.RunError, match=r"time limit is 12, .* pass env=\(task, 1000\)"):
        taylorpg.resume("run", env=Public(), steps=128)
    assert taylorpg.resume("run", env=(Public(), 1000), steps=128).summary.steps == 128


@pytest.mark.acceptance
def test_an_agent_that_saw_privileged_state_still_predicts_and_is_told_why_it_cannot_carry_on(monkeypatch):
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr("taylorpg.envs.brax_form._public", lambda observation: observation)
        train(Playground(), out="run", updates=1)
    assert np.isfinite(taylorpg.load("run").predict(Playground().reset(None).obs)).all()
    for call in (taylorpg.resume, taylorpg.evaluate):
        with pytest.raises(taylorpg.TaylorPGError, match=r"sees privileged_state.* Train a new agent"):
            call("run", env=Playground())


def test_a_mask_that_compiled_collection_cannot_obey_is_refused():
    class Masked(Cue):
        def step_env(self, *arguments):
            return *super().step_env(*arguments)[:4], {"action_masks": jnp.ones(3)}

    with pytest.raises(TaskError, match="Dict observation"):
        train(Masked())
    assert train(Masked(), action_masks=False, updates=1).summary.steps == 64
