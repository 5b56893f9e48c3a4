"""What a task and its wrappers carry from one episode to the next."""

import collections
import random
import types

import gymnasium as gym
import numpy as np
import pytest
from driving import outcome, train
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd
from tasks import Counter, Sign, Walk

import taylorpg
from taylorpg import TaskError

LONG = {"rollout": 128, "minibatch": 128, "updates": 6}


def stop_and_resume(factory, **options):
    train(factory, out="run", callback=lambda progress: progress.metrics["update"] < 5, **LONG | options)
    return taylorpg.resume("run", env=factory, progress=False).summary


class Hoarder(gym.Wrapper):
    """Pays a bonus from every kind of plain attribute."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes, self.table, self.recent = 0, np.zeros(3), collections.deque(maxlen=5)
        self.alias, self.visits = self.table, collections.defaultdict(int)
        self.rngs = {"new": np.random.default_rng(1), "old": np.random.RandomState(2), "own": random.Random(3)}
        self.nested = types.SimpleNamespace(total=np.float32(0), hook=print)

    def reset(self, **options):
        self.episodes += 1
        self.table[self.episodes % 3] += 1
        self.visits[self.episodes % 4, "key"] += 1
        self.recent.append(sum(rng.random() for rng in self.rngs.values()))
        self.nested.total += self.recent[0]
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        bonus = self.episodes + self.alias[0] + self.visits[0, "key"] + sum(self.recent) + self.nested.total
        return observation, reward + bonus / 100, *rest


class Heavier(gym.Wrapper):
    """Changes the physics with the episode's number, so that state and replay must work together."""

    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        self.unwrapped.model.opt.gravity[2] = -9 - self.episodes / 10
        return super().reset(**options)


@pytest.mark.parametrize("factory", [lambda: Hoarder(Walk()), lambda: Heavier(gym.make("Hopper-v5"))])
def test_plain_attributes_are_resumed_exactly(factory, caplog):
    train(factory, out="whole", **LONG)
    assert stop_and_resume(factory).restarted_episodes == 0
    assert outcome("run") == outcome("whole")
    assert not caplog.text


def test_what_a_task_sets_up_is_made_anew_and_not_restored():
    ports = []

    class Connected(Counter):
        def __init__(self, port):
            super().__init__()
            self.port = port

        def close(self):
            ports.append(self.port)

    train(lambda: Connected(1), out="run", callback=lambda progress: progress.metrics["update"] < 5, **LONG)
    ports.clear()
    taylorpg.resume("run", env=lambda: Connected(2))
    assert set(ports) == {2}


class Streamed(Counter):
    def __init__(self):
        super().__init__()
        self.feed = (number // 10**6 for number in range(10**9))

    def reset(self, **options):
        self.reward = next(self.feed)
        return super().reset(**options)


@pytest.mark.parametrize(("env", "name"), [("BipedalWalker-v3", "BipedalWalker.world"), (Streamed, "Streamed.feed")])
def test_resume_names_state_that_cannot_be_stored(env, name, caplog):
    options = {"env_kwargs": {"max_episode_steps": 100}} if isinstance(env, str) else {}
    summary = stop_and_resume(env, **options)
    assert name in caplog.text
    assert name in summary.unsaved_state


def test_resume_says_that_shared_state_is_not_stored(caplog):
    stop_and_resume(lambda: gym.wrappers.TransformReward(Counter(), lambda reward: reward + 0 * random.random()))
    assert "what its environments share" in caplog.text


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_running_normalisers_are_refused_unless_frozen(wrapper):
    def frozen():
        env = wrapper(Walk())
        env.update_running_mean = False
        return env

    with pytest.raises(TaskError, match=f"{wrapper.__name__}.*Remove it"):
        train(lambda: gym.wrappers.TimeLimit(wrapper(Walk()), 9))
    train(frozen, out="run")
    with pytest.raises(TaskError, match=wrapper.__name__):
        taylorpg.evaluate("run", env=lambda: wrapper(Walk()))


class OwnNormaliser(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.statistics = RunningMeanStd(shape=(2,))

    def observation(self, observation):
        self.statistics.update(observation[None])
        return observation - self.statistics.mean


def test_evaluation_sees_through_an_own_normaliser_as_training_did():
    def factory():
        return OwnNormaliser(Sign())

    train(factory, out="run", **LONG | {"updates": 20, "epochs": 10})
    # With fresh statistics the first observation of each is 0, and the next few are far off.
    assert np.mean([taylorpg.evaluate("run", env=factory, episodes=1, seed=n).mean_return for n in range(20)]) > 19
