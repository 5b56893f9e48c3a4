import gymnasium as gym
import numpy as np
import pytest

from taylorpg.envs import locomotion
from taylorpg.envs.batch import GymnasiumBatch
from taylorpg.envs.task import Task
from taylorpg.settings import TaskSettings

NAMES = ["Swimmer-v5", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5"]


def test_the_pinned_releases_take_the_direct_path():
    """Otherwise every test below would be of Gymnasium against itself, or could not run."""
    assert locomotion.releases_are_known(), "install with -c constraints.txt, or add the release once these tests pass"


@pytest.mark.parametrize("name", NAMES)
def test_direct_stepping_equals_gymnasium_to_the_bit(name):
    task = Task(name)
    batch, envs = locomotion.make_batch(task, 3), [task.make() for _ in range(3)]
    assert isinstance(batch, locomotion.LocomotionBatch)
    rng, ends = np.random.default_rng(0), set()

    def reset(copy):
        seed = int(rng.integers(1000))
        np.testing.assert_array_equal(batch.reset(copy, seed), envs[copy].reset(seed=seed)[0])

    for copy in range(3):
        reset(copy)
    for _ in range(1010):
        # Wild, lopsided and gentle actions, to reach each way of ending.
        actions = (
            rng.uniform(-1, 1, (3, *envs[0].action_space.shape)) * [[1], [0.5], [0.01]] + [[0], [0.5], [0]]
        ).astype("f")
        outcome = batch.step(actions)
        for copy, env in enumerate(envs):
            expected = env.step(actions[copy])[:4]
            assert all(np.array_equal(ours[copy], theirs) for ours, theirs in zip(outcome[:4], expected, strict=True))
            if expected[2] or expected[3]:
                ends.add("terminated" if expected[2] else "truncated")
                reset(copy)
    falls, lasts = name not in NAMES[:2], name not in NAMES[2:4]
    assert ("terminated" in ends, "truncated" in ends) == (falls, lasts)


@pytest.mark.parametrize("name", NAMES[2:])
def test_health_equals_gymnasiums_in_states_that_random_play_never_reaches(name):
    env = Task(name).make()
    rules, model, rng = locomotion._RULES[env.spec.entry_point], env.unwrapped.model, np.random.default_rng(0)
    qpos = env.unwrapped.init_qpos + rng.normal(0, 0.5, (2000, model.nq))
    qvel = rng.normal(0, 45, (2000, model.nv))
    expected = []
    for env.unwrapped.data.qpos[:], env.unwrapped.data.qvel[:] in zip(qpos, qvel, strict=True):
        expected.append(bool(env.unwrapped.is_healthy))
    assert rules.healthy(qpos, qvel).tolist() == expected
    assert set(expected) == {True, False}


@pytest.mark.parametrize(
    ("source", "kwargs"),
    [
        ("Hopper-v5", {"healthy_reward": 2.0}),
        ("Hopper-v5", {"max_episode_steps": 50}),
        (lambda: gym.make("Hopper-v5"), {}),
        ("InvertedPendulum-v5", {}),
    ],
)
def test_a_task_that_may_be_modified_goes_through_gymnasium(source, kwargs):
    assert isinstance(locomotion.make_batch(Task(source, TaskSettings(env_kwargs=kwargs)), 1), GymnasiumBatch)


def test_an_unknown_release_goes_through_gymnasium(monkeypatch):
    monkeypatch.setattr(gym, "__version__", "1.40.0")
    assert isinstance(locomotion.make_batch(Task("Hopper-v5"), 1), GymnasiumBatch)


def test_a_method_that_the_script_replaced_goes_through_gymnasium(monkeypatch):
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    monkeypatch.setattr(HopperEnv, "control_cost", lambda self, action: 1.0)
    assert isinstance(locomotion.make_batch(Task("Hopper-v5"), 1), GymnasiumBatch)
