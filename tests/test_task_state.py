"""What a task and its wrappers carry from one episode to the next."""

import collections
import dataclasses
import itertools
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
from taylorpg.envs import changes
from taylorpg.envs.attributes import Attributes, Saved
from taylorpg.storage.run import RunFolder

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
    """Changes the physics with the episode's number, so that state and re-simulation must work together."""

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


@dataclasses.dataclass
class Level:
    bonus: float


class Carrier(gym.Wrapper):
    """`advance(self)` runs at each reset, and its result is paid on every step of the episode."""

    def __init__(self, advance):
        super().__init__(Counter(length=7))
        self.advance, self.count = advance, 0
        self.levels, self.queue = [{"visits": 0}, {"visits": 100}], [Level(n**2) for n in range(150)]
        self.current, self.level, self.table = self.levels[0], Level(0), np.zeros((2, 3))
        self.row, self.spare = self.table[0], {"first": 1, "second": 2, (3, 4): 3}
        self.first = self.second = []
        total = 0

        def tick():
            nonlocal total
            total += 1
            return total

        self.tick = tick

    def reset(self, **options):
        self.count += 1
        self.bonus = self.advance(self)
        return super().reset(**options)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.bonus / 100, *rest


def moves_an_alias(env):
    env.current["visits"] += 1
    env.current = env.levels[env.count // 30 % 2]
    return env.levels[0]["visits"] - env.levels[1]["visits"]


def aliases_a_new_list(env):
    if env.count == 5:
        env.first = env.second = []
    env.first.append(0)
    return len(env.second)


def moves_a_view(env):
    if env.count == 5:
        env.row = env.table[1]
    env.row += 1
    return env.table[1, 0]


def replaces_an_object(env):
    env.level = Level(env.level.bonus + 1)
    return env.level.bonus


def deletes_and_reorders(env):
    env.spare.pop("second" if env.count == 5 else None, None)
    key = next(iter(env.spare))
    env.spare[key] = env.spare.pop(key)
    return env.spare[key] + len(env.spare)


CARRIED = {
    "alias": moves_an_alias,
    "new alias": aliases_a_new_list,
    "view": moves_a_view,
    "pop": lambda env: env.queue.pop(0).bonus,
    "closure": lambda env: env.tick(),
    "object": replaces_an_object,
    "order": deletes_and_reorders,
}


@pytest.mark.parametrize("kind", CARRIED)
def test_a_restored_task_carries_on_as_the_live_one_does(kind):
    live, restored = Carrier(CARRIED[kind]), Carrier(CARRIED[kind])
    attributes = [env.reset() and Attributes(env) for env in (live, restored)]
    for _ in range(40):
        live.reset()
    saved = Saved.from_bytes(attributes[0].saved_across(live.reset)[1].to_bytes())
    attributes[1].restore(saved.changed)
    restored.reset()
    ours, theirs = ([env.reset() and env.bonus for _ in range(70)] for env in (live, restored))
    assert (ours, saved.hidden) == (theirs, [])


def test_aliases_queues_and_closures_are_resumed_exactly(caplog):
    def factory():
        return Carrier(lambda env: sum(advance(env) for advance in CARRIED.values()))

    train(factory, out="whole", **LONG)
    stop_and_resume(factory)
    assert (outcome("run"), caplog.text) == (outcome("whole"), "")


class Planet(gym.Wrapper):
    def land(self, gravity):
        model = self.unwrapped.model
        model.opt.gravity[2], model.opt.timestep, model.body_mass[1] = gravity, 0.01, 5.0


@pytest.mark.parametrize("update", [1, 5])
def test_physics_that_a_callback_set_is_resumed_exactly(update, caplog):
    def factory():
        return Planet(gym.make("InvertedPendulum-v5"))

    def land(progress):
        if progress.metrics["update"] == update:
            progress.envs.call("land", -1.6)
        return progress.metrics["update"] != stop

    for name, stop in (("whole", None), ("run", 5)):  # noqa: B007
        train(factory, out=name, callback=land, **LONG)
    models = []
    taylorpg.resume("run", env=factory, callback=lambda progress: models.extend(progress.envs.get_attr("model")))
    assert [model.opt.gravity[2] for model in models] == [-1.6] * 4
    assert (outcome("run"), caplog.text) == (outcome("whole"), "")


def test_resume_names_what_a_call_may_have_changed_unseen(caplog):
    class Skipping(Counter):
        def __init__(self):
            super().__init__()
            self.numbers = itertools.count()

        def skip(self):
            next(self.numbers)

    train(Skipping, out="run", callback=[lambda progress: progress.envs.call("skip"), lambda progress: False])
    assert "Skipping.numbers" in taylorpg.resume("run", env=Skipping).summary.unsaved_state


class Laden(Counter):
    """Holds 2 MB, and changes one entry of that at each reset."""

    def __init__(self):
        super().__init__()
        self.table, self.level = np.zeros(250_000), 0

    def reset(self, **options):
        self.table[1234] += 1
        self.reward = (self.table[1234] + self.table[-1]) / 100
        return super().reset(**options)

    def mark(self):
        self.table[-1] += 1


def sets_a_copy(envs):
    envs.set_attr("table", [np.append(table[:-1], 7.0) for table in envs.get_attr("table")])


@pytest.mark.parametrize("change", [lambda envs: envs.call("mark"), sets_a_copy], ids=["call", "set_attr"])
def test_a_checkpoint_holds_only_the_changed_parts_of_an_array(change):
    def callback(progress):
        change(progress.envs)

    train(Laden, out="whole", callback=callback, **LONG)
    train(Laden, out="run", callback=[callback, lambda progress: progress.metrics["update"] < 5], **LONG)
    taylorpg.resume("run", env=Laden, callback=callback)
    assert outcome("run") == outcome("whole")
    tensors = RunFolder("run").read_checkpoint().tensors
    assert 0 < sum(array.nbytes for name, array in tensors.items() if "anchor_attributes" in name) < 200_000


def test_set_attr_reads_no_other_attribute(monkeypatch):
    def callback(progress):
        with monkeypatch.context() as patch:
            patch.setattr(changes.zlib, "crc32", lambda block: read.append(block) or 0)
            progress.envs.set_attr("level", progress.steps)
        levels.append(progress.envs.get_attr("level"))

    read, levels = [], []
    train(Laden, callback=callback)
    assert (read, levels[-1]) == ([], (256,) * 4)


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
