"""An action that the task has masked is never sent."""

import gymnasium as gym
import numpy as np
import pytest
from driving import outcome, train
from gymnasium import spaces
from tasks import Sign

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.envs.composite import action_codec
from taylorpg.envs.masks import checked_masks


class Menu(gym.Env):
    """Pays more for a higher choice, of which a few are allowed. Only the mask says which."""

    observation_space = spaces.Discrete(2)

    def __init__(self, route="method", sizes=(4,)):
        self.route, self.sizes = route, sizes
        self.action_space = spaces.MultiDiscrete(sizes) if len(sizes) > 1 else spaces.Discrete(sizes[0])
        if route == "method":
            self.action_masks = lambda: np.concatenate(self.allowed)
        if route == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(sum(sizes)))

    def offer(self):
        self.allowed = tuple(np.int8(self.np_random.permutation(size) < 2) for size in self.sizes)
        if self.route == "observation":
            return {"action_mask": np.concatenate(self.allowed)}, {}
        return 0, {"action_mask": self.allowed} if self.route == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.offer()

    def step(self, action):
        pairs = list(zip(self.allowed, np.ravel(action), strict=True))
        assert all(allowed[choice] for allowed, choice in pairs), "illegal action"
        reward = np.mean([choice == np.flatnonzero(allowed)[-1] for allowed, choice in pairs])
        observation, info = self.offer()
        self.t += 1
        return observation, reward, self.t == 5, False, info


@pytest.mark.parametrize(
    ("route", "sizes", "algo"),
    [("method", (4,), "ppo"), ("info", (3, 4), "ppo"), ("observation", (4,), "ppo"), ("method", (4,), "trpo")],
)
def test_masks_are_obeyed_in_training_and_evaluation(route, sizes, algo):
    def factory():
        return Menu(route, sizes)

    train(factory, out="run", updates=30, epochs=10, algo=algo, gamma=0.5, order=0)
    assert taylorpg.evaluate("run", env=factory).mean_return > 4.7


def test_masks_travel_from_workers_and_resume_exactly():
    train(Menu, out="whole")
    train(Menu, out="run", workers=2, callback=lambda progress: False)
    taylorpg.resume("run", env=Menu)
    assert outcome("run") == outcome("whole")


def test_predict_needs_the_mask_and_checks_it():
    train(Menu, out="run")
    agent = taylorpg.load("run")
    assert agent.predict([0] * 4, action_mask=np.eye(4), deterministic=False).tolist() == [0, 1, 2, 3]
    for mask, message in (
        (None, "Pass the task's"),
        ([0] * 4, "allows no"),
        ([1], "4 choices"),
        ([0, -np.inf] * 2, "1 or"),
    ):
        with pytest.raises(SettingError, match=message):
            agent.predict(0, action_mask=mask)


def test_masks_can_be_ignored():
    with pytest.raises(TaskError, match="illegal action"):
        train(Menu, action_masks=False)


class Named(Menu):
    """Gives its mask under `name`, in the info, in the observation, or as an attribute that `reset` first sets."""

    def __init__(self, place, name):
        super().__init__(None)
        self.place, self.mask_name = place, name
        if place == "method":
            setattr(self, name, lambda: self.allowed[0])
        if place == "observation":
            self.observation_space = spaces.Dict({name: spaces.MultiBinary(4), "cue": spaces.Discrete(2)})

    def offer(self):
        super().offer()
        given = {self.mask_name: self.allowed[0]}
        vars(self).update(given if self.place == "attribute" else {})
        return given | {"cue": 0} if self.place == "observation" else 0, given if self.place == "info" else {}


class WithProperty(Menu):
    def __init__(self):
        super().__init__(None)

    action_masks = property(lambda self: self.allowed[0])


def in_observation(wrapper, *arguments):
    return lambda: wrapper(Named("observation", "action_mask"), *arguments)


PLACES = {
    "property": WithProperty,
    "attribute": lambda: Named("attribute", "action_mask"),
    "method": lambda: Named("method", "action_mask"),
    "getter": lambda: Named("method", "get_action_mask"),
    "info": lambda: Named("info", "action_masks"),
    "observation": lambda: Named("observation", "action_masks"),
    "flattened": in_observation(gym.wrappers.FlattenObservation),
    "filtered": in_observation(gym.wrappers.FilterObservation, ["cue"]),
    "stacked": in_observation(gym.wrappers.FrameStackObservation, 2),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_mask_is_obeyed_wherever_it_is_given(place, caplog):
    agent = train(PLACES[place], updates=1)
    assert agent.policy.masked
    assert taylorpg.evaluate(agent, env=PLACES[place], episodes=5, deterministic=False).mean_length == 5
    assert "not read as" not in caplog.text


@pytest.mark.parametrize("place", ["property", "attribute", "method", "info", "observation", "flattened"])
def test_a_mask_is_obeyed_wherever_a_vector_environment_gives_it(place):
    assert train(gym.vector.SyncVectorEnv([PLACES[place]] * 4), updates=1).policy.masked


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (lambda: Named("info", "legal_actions"), "legal_actions"),
        (lambda: Named("method", "avail_actions"), "avail_actions"),
        (lambda: gym.wrappers.FlattenObservation(Named("observation", "mask")), "mask"),
        (gym.vector.SyncVectorEnv([PLACES["filtered"]] * 4), "action_mask"),
    ],
)
def test_the_user_is_told_once_of_a_likely_mask_that_is_not_read(source, name, caplog):
    with pytest.raises(TaskError, match="illegal action"):
        train(source)
    assert caplog.text.count(f"has {name}, which is not read as an action mask") == 1


def test_a_setting_or_a_method_with_arguments_is_no_mask():
    class Other(Sign):
        action_masks = True

        def action_mask(self, state):
            raise AssertionError

    assert not train(Other, updates=1).policy.masked


def flags(*values):
    return np.array(values, np.int8)


A, B, C = flags(0, 1, 0), flags(1, 0, 1), flags(0, 0, 0, 1, 1)
THREE, BOX = spaces.Discrete(3), spaces.Box(-1, 1, (1,))
FORMS = {
    "list": (spaces.MultiDiscrete([5, 3]), [C, A], [*C, *A]),
    "lists": (spaces.MultiDiscrete([5, 3]), [C.tolist(), A.tolist()], [*C, *A]),
    "two axes": (spaces.MultiDiscrete([[3, 5], [3, 3]]), ((A, C), (B, A)), [*A, *C, *B, *A]),
    "binary": (spaces.MultiBinary(3), flags(0, 1, 2), [1, 0, 0, 1, 1, 1]),
    "tuple": (spaces.Tuple([THREE, THREE]), (A, B), [*A, *B]),
    "none": (spaces.Tuple([THREE, BOX, THREE]), (None, None, B), [1, 1, 1, *B]),
    "dict": (
        spaces.Dict(a=spaces.MultiDiscrete([3, 5]), b=spaces.Tuple([THREE]), c=spaces.MultiBinary(1)),
        {"c": flags(1), "b": None, "a": (A, C)},
        [*A, *C, 1, 1, 1, 0, 1],
    ),
    "board": (spaces.Discrete(6), [A.tolist(), B.tolist()], [*A, *B]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_mask_is_read_alone_and_in_a_batch(form):
    space, mask, expected = FORMS[form]
    actions = action_codec(space, None)
    assert checked_masks(mask, actions, 1).tolist() == [expected]
    for count in (2, 3):
        assert checked_masks([mask] * count, actions, count).tolist() == [expected] * count


def test_a_batch_is_not_scrambled_when_it_has_as_many_rows_as_parts():
    for space in (spaces.Tuple([THREE, THREE]), spaces.MultiDiscrete([3, 3])):
        actions, rows = action_codec(space, None), [[*A, *A], [*B, *B]]
        for batch in ([(A, A), (B, B)], ((A, A), (B, B)), (np.array([A, B]),) * 2, tuple(np.array(rows)), rows):
            assert checked_masks(batch, actions, 2).tolist() == rows
        for wrong in (np.array(rows).T, [(A, A), (B, C)], {"a": A}):
            with pytest.raises(SettingError, match="action mask"):
                checked_masks(wrong, actions, 2)


class Pair(Menu):
    """Its action and its mask are a Tuple or a Dict of two."""

    def __init__(self, kind, route):
        super().__init__(None, (4, 4))
        self.nest = tuple if kind is spaces.Tuple else lambda parts: dict(zip("ab", parts, strict=True))
        self.action_space, self.place = kind(self.nest([spaces.Discrete(4)] * 2)), route
        if route == "observation":
            self.observation_space = spaces.Dict(action_mask=kind(self.nest([spaces.MultiBinary(4)] * 2)))

    def offer(self):
        super().offer()
        given = {"action_mask": self.nest(self.allowed)}
        return (given, {}) if self.place == "observation" else (0, given)

    def step(self, action):
        return super().step([*action.values()] if isinstance(action, dict) else action)


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
@pytest.mark.parametrize("kind", [spaces.Tuple, spaces.Dict])
def test_nested_masks_of_a_vector_environment_of_two_are_obeyed(kind, mode):
    for route in ("info", "observation"):
        makers = [lambda n=n, route=route: gym.wrappers.TimeLimit(Pair(kind, route), n) for n in (3, 5)]
        assert train(gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), envs=2, updates=1).policy.masked
