import gymnasium as gym
import numpy as np
import pytest

from taylorpg.envs import locomotion
from taylorpg.envs.batch import GymnasiumBatch
from taylorpg.envs.task import Task
from taylorpg.settings import TaskSettings

NAMES = ["Swimmer-v5", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Humanoid-v5", "Ant-v5"]
COMMON = {
    "forward_reward_weight": 0.7,
    "ctrl_cost_weight": 0.3,
    "exclude_current_positions_from_observation": False,
    "frame_skip": 3,
    "max_episode_steps": 60,
}
KEYWORDS = [
    ("HalfCheetah-v5", COMMON),
    ("Hopper-v5", COMMON | {"healthy_reward": 2, "terminate_when_unhealthy": False, "healthy_state_range": [-3, 3]}),
    ("Walker2d-v5", COMMON | {"healthy_z_range": [1.1, 2], "healthy_angle_range": [-0.3, 0.2]}),
    ("Ant-v5", COMMON | {"include_cfrc_ext_in_observation": False, "contact_force_range": [-2, 3]}),
    ("Humanoid-v5", COMMON | {"include_cvel_in_observation": False, "contact_cost_range": [0.001, 0.01]}),
]


@pytest.mark.parametrize(("name", "keywords"), [*((name, {}) for name in NAMES), *KEYWORDS])
def test_direct_stepping_equals_gymnasium_to_the_bit(name, keywords):
    task = Task(name, TaskSettings(env_kwargs=keywords))
    batch, envs = locomotion.make_batch(task, 3), [task.make() for _ in range(3)]
    assert isinstance(batch, locomotion.LocomotionBatch)
    rng, ends = np.random.default_rng(0), set()

    def reset(copy):
        seed = int(rng.integers(1000))
        np.testing.assert_array_equal(batch.reset(copy, seed), envs[copy].reset(seed=seed)[0])

    for copy in range(3):
        reset(copy)
    for _ in range(130 if keywords or name == "Humanoid-v5" else 1010):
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
    falls, lasts = name not in NAMES[:2], name not in NAMES[2:5]
    assert ends if keywords else ("terminated" in ends, "truncated" in ends) == (falls, lasts)


@pytest.mark.parametrize("name", NAMES[2:])
def test_health_equals_gymnasiums_in_states_that_random_play_never_reaches(name):
    env = (task := Task(name)).make()
    rules, model, rng = locomotion.RULES[env.spec.entry_point], env.unwrapped.model, np.random.default_rng(0)
    qpos = env.unwrapped.init_qpos + rng.normal(0, 0.5, (2000, model.nq))
    qvel = rng.normal(0, 45, (2000, model.nv))
    expected = []
    for env.unwrapped.data.qpos[:], env.unwrapped.data.qvel[:] in zip(qpos, qvel, strict=True):
        expected.append(bool(env.unwrapped.is_healthy))
    assert rules.healthy(qpos, qvel, locomotion.keywords_of(task)).tolist() == expected
    assert set(expected) == {True, False}


@pytest.mark.parametrize(
    ("source", "kwargs"),
    [
        ("Ant-v5", {"main_body": 2}),
        (lambda: gym.make("Hopper-v5"), {}),
        ("InvertedPendulum-v5", {}),
    ],
)
def test_a_task_that_may_be_modified_goes_through_gymnasium(source, kwargs):
    assert isinstance(locomotion.make_batch(Task(source, TaskSettings(env_kwargs=kwargs)), 1), GymnasiumBatch)


def test_a_release_that_scores_otherwise_goes_through_gymnasium(monkeypatch):
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    monkeypatch.setattr(locomotion, "_is_unpatched", lambda kind: True)
    monkeypatch.setattr(HopperEnv, "healthy_reward", 1 + 1e-12)
    assert isinstance(locomotion.make_batch(Task("Hopper-v5"), 1), GymnasiumBatch)


def test_a_method_that_the_script_replaced_goes_through_gymnasium(monkeypatch):
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    monkeypatch.setattr(HopperEnv, "control_cost", lambda self, action: 1.0)
    assert isinstance(locomotion.make_batch(Task("Hopper-v5"), 1), GymnasiumBatch)
