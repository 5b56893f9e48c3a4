"""Each class is driven through the same public calls as its parent, and must accept whatever that does."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from driving import python
from gymnasium import spaces
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

from taylorpg.sb3 import TaylorMaskablePPO, TaylorPPO, TaylorRecurrentPPO, TaylorTRPO

torch.set_num_threads(1)
PARENTS = {TaylorPPO: PPO, TaylorTRPO: TRPO, TaylorMaskablePPO: MaskablePPO, TaylorRecurrentPPO: RecurrentPPO}
VECTOR, CHOICE = spaces.Box(-1, 1, (3,)), spaces.Discrete(3)


class Noise(gym.Env):
    """Episodes of any spaces, which end in both ways."""

    _max_episode_steps = None

    def __init__(self, observations, actions, pay):
        self.observation_space, self.action_space, self.pay = copy.deepcopy(observations), actions, pay

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(99)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        return (
            self.observation_space.sample(),
            self.pay * self.np_random.normal(),
            self.np_random.random() < 0.2,
            self.t == 3,
            {},
        )

    def action_masks(self):
        return np.arange(getattr(self.action_space, "nvec", np.array(3)).sum()) != 1


class Silent(DummyVecEnv):
    def get_attr(self, name, indices=None):
        return super().get_attr(name, indices) if name in ("render_mode", "action_masks") else None


class Grumpy(DummyVecEnv):
    def get_attr(self, name, indices=None):
        if name not in ("render_mode", "action_masks"):
            raise NotImplementedError
        return super().get_attr(name, indices)


CASES = {
    "plain": {},
    "no reward": {"pay": 0},
    "one environment": {"copies": 1},
    "a matrix of actions": {"actions": spaces.Box(-1, 1, (2, 3))},
    "MultiDiscrete": {"observations": spaces.MultiDiscrete([2, 3]), "actions": spaces.MultiDiscrete([3, 2])},
    "MultiBinary": {"observations": spaces.Discrete(4), "actions": spaces.MultiBinary(2)},
    "Dict": {"observations": spaces.Dict(x=VECTOR, y=CHOICE), "policy": "MultiInput"},
    "images": {
        "observations": spaces.Box(0, 255, (36, 36, 3), np.uint8),
        "policy": "Cnn",
        "network": {"features_extractor_kwargs": {"features_dim": 4}},
    },
    "wrappers": {"vector": lambda makers: VecNormalize(VecFrameStack(VecMonitor(DummyVecEnv(makers)), 2))},
    "get_attr gives None": {"vector": Silent, "options": {"gamma": 0.9}},
    "get_attr raises": {"vector": Grumpy, "options": {"gamma": 0.9}},
    "gamma 1": {"options": {"gamma": 1}},
    "gamma 0": {"options": {"gamma": 0, "gae_lambda": 1}},
    "gSDE": {"actions": VECTOR, "options": {"use_sde": True}, "network": {"squash_output": True}},
    "value clipping": {"options": {"clip_range_vf": 0.1, "normalize_advantage": False, "gae_lambda": 0.9}},
    "no hidden layer": {"network": {"net_arch": [], "optimizer_class": torch.optim.RMSprop}},
    "uneven minibatches": {"options": {"batch_size": 7}},
    "a minibatch of one": {"options": {"batch_size": 1}},
    "an unknown argument": {"options": {"gama": 0.9}},
}


def drive(
    kind,
    other,
    observations=VECTOR,
    actions=CHOICE,
    pay=1,
    copies=2,
    vector=DummyVecEnv,
    policy="Mlp",
    network=(),
    options=(),
):
    """Yields the name of each call before it makes it. `other` is the class whose files it exchanges."""
    is_recurrent = issubclass(kind, RecurrentPPO)
    network = {"net_arch": [4]} | ({"lstm_hidden_size": 4} if is_recurrent else {}) | dict(network)
    few = {"n_critic_updates": 1, "cg_max_steps": 2} if issubclass(kind, TRPO) else {"n_epochs": 1}
    options = {"n_steps": 8, "batch_size": 8, "seed": 0, "policy_kwargs": network} | few | dict(options)

    def envs():
        return vector([lambda: Noise(observations, actions, pay)] * copies)

    yield "make"
    name = policy + "Lstm" * is_recurrent + "Policy"
    model = kind(name, envs(), **options)
    yield "learn"
    model.learn(16, callback=CheckpointCallback(5, "checkpoints")).save("own")
    assert np.isfinite(model.policy.parameters_to_vector()).all()
    yield "load"
    seen = model.env.reset()
    for loader in (kind, other):
        loaded = loader.load("own", envs())
        np.testing.assert_array_equal(*(x.predict(seen, deterministic=True)[0] for x in (loaded, model)))
        loaded.learn(8, reset_num_timesteps=False).save("other")
    yield "load the other's"
    kind.load("other", envs()).learn(8)
    yield "load with another gamma"
    assert kind.load("own", envs(), gamma=0.999).learn(8).gamma == 0.999
    yield "set_parameters"
    model.set_parameters("other")
    model.learn(8).set_parameters({"policy": model.get_parameters()["policy"]}, exact_match=False)
    model.set_env(envs())
    model.learn(8)
    yield "pickle"
    pickle.loads(pickle.dumps(kind.load("own"))).predict(seen)
    yield "done"


def outcome(kind, other, case):
    """How far it got, and with what error and warnings."""
    calls = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            calls.extend(drive(kind, other, **case))
        except Exception as error:
            return calls[-1], error, set()
    return calls[-1], None, {str(warning.message) for warning in caught if warning.category is UserWarning}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", PARENTS)
def test_whatever_the_parent_accepts_works(kind, case):
    reached, error, warned = outcome(PARENTS[kind], PARENTS[kind], CASES[case])
    ours, our_error, our_warnings = outcome(kind, PARENTS[kind], CASES[case])
    if our_error and (ours, type(our_error)) != (reached, type(error)):
        raise our_error
    assert (ours, our_warnings) == (reached, warned) or reached not in ("make", "done")
    assert reached == "done" or case != "plain"


@pytest.mark.parametrize("kind", PARENTS)
def test_order_zero_is_the_parent_to_the_bit(kind):
    def trained(kind, **options):
        name = "MlpLstmPolicy" if issubclass(kind, RecurrentPPO) else "MlpPolicy"
        model = kind(name, Noise(VECTOR, CHOICE, 1), n_steps=8, batch_size=8, seed=0, **options)
        return model.learn(16).policy.parameters_to_vector()

    expected = trained(PARENTS[kind])
    np.testing.assert_array_equal(trained(kind, order=0), expected)
    for options in ({}, {"order": 2, "weighting": "full"}):
        assert np.abs(trained(kind, **options) - expected).max() > 1e-5


def test_saving_loses_nothing_and_a_saved_model_needs_no_taylorpg():
    model = TaylorPPO("MlpPolicy", "CartPole-v1", n_steps=32, batch_size=32, seed=0).learn(96)
    model.save("model")
    loaded = TaylorPPO.load("model")
    assert loaded.automatic
    torch.testing.assert_close(loaded.critic.saved(), model.critic.saved(), rtol=0, atol=0)
    assert not TaylorPPO.load("model", gamma=0.99).automatic
    python("-c", "import sys, stable_baselines3; sys.modules['taylorpg'] = None; stable_baselines3.PPO.load('model')")
