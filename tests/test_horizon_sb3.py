from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from driving import cli, cli_json
from gymnasium import spaces
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tasks import Constant
from test_horizon import MDP, Tabular
from test_sb3_parity import VECTOR, Noise

import taylorpg
from taylorpg import exact
from taylorpg.diagnose.measure import measure
from taylorpg.diagnose.sb3_model import sb3_model
from taylorpg.sb3 import TaylorPPO


def measured(factory, steps, statistics=None):
    with sb3_model(Path("model.zip"), factory, statistics) as subject:
        return measure(subject, steps, seed=0)


def test_gradients_match_the_exact_ones():
    model = PPO("MlpPolicy", Tabular(), gamma=0.3, policy_kwargs={"net_arch": []}, seed=0)
    model.save("model")
    found = measured(Tabular, 48_000)
    logits = model.policy.action_net(torch.eye(4)).detach().numpy()
    curve = found.curves[found.own]
    assert (curve.gamma, curve.order) == (0.3, 0)
    update = exact.gradient(MDP, logits, curve, "taylor-advantages", horizon=200)
    length = exact.occupancy(MDP, exact.softmax(logits), taylorpg.Expansion(1, 1, 0)).sum()
    expected = np.vstack([update, update.sum(axis=0)]).ravel() / length
    assert np.linalg.norm(found.gradients.mean(0)[found.own] - expected) < 0.1 * np.linalg.norm(expected)


def test_values_come_back_in_the_tasks_units_from_under_vecnormalize():
    def factory():
        return gym.wrappers.TimeLimit(Constant(), 6)

    envs = VecNormalize(DummyVecEnv([factory]), norm_obs=False)
    model = PPO("MlpPolicy", envs, gamma=0.5, n_steps=64, n_epochs=1).learn(1)
    # Each step pays 1, which at γ = 0.5 is worth 2.
    envs.ret_rms.var = np.array(100.0)
    model.policy.value_net.load_state_dict({"weight": torch.zeros(1, 64), "bias": torch.tensor([0.2])})
    model.save("model")
    envs.save("statistics.pkl")
    with pytest.raises(taylorpg.SettingError, match="trained under VecNormalize"):
        measured(factory, 3200)
    found = measured(factory, 3200, Path("statistics.pkl"))
    expected = [curve.weights(np.arange(6)).sum() for curve in found.curves]
    np.testing.assert_allclose(found.realised.mean(0), expected, rtol=1e-5)
    np.testing.assert_allclose(found.estimated.mean(0)[1:], expected[1:], rtol=1e-5)


def test_the_command_finds_a_delayed_reward_and_leaves_the_generators_alone():
    PPO("MlpPolicy", gym.make("tasks:Delayed-v0"), gamma=0.8, seed=0).save("model")
    before = torch.get_rng_state()
    result = cli_json("horizon", "model.zip", "--env=tasks:Delayed-v0", "--steps=16000")
    assert (result["verdict"], result["order"]) == ("too-short", 2)
    assert "gamma=0.8, gamma_prime=1, order=2" in result["advice"]
    assert Path("model-horizon.png").exists()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("kind", "actions", "options", "order"),
    [
        (A2C, spaces.MultiBinary(2), {}, 0),
        (TRPO, VECTOR, {}, 0),
        (MaskablePPO, spaces.MultiDiscrete([3, 2]), {}, 0),
        (RecurrentPPO, spaces.Discrete(3), {"policy_kwargs": {"lstm_hidden_size": 4}}, 0),
        (TaylorPPO, VECTOR, {"order": 2, "weighting": "taylor"}, 2),
    ],
)
def test_each_kind_of_model_plays_at_the_discount_that_it_had(kind, actions, options, order):
    def factory():
        return Noise(VECTOR, actions, 1)

    kind("MlpLstmPolicy" if kind is RecurrentPPO else "MlpPolicy", factory(), **options).save("model")
    with sb3_model(Path("model.zip"), factory, None) as subject:
        play = subject.play(0, 2, 20)
    assert (subject.expansion.gamma, subject.expansion.order) == (0.99, order)
    np.testing.assert_array_equal(play.steps[1:] == 0, play.ended[:-1])
    assert play.scores.any()


def test_what_cannot_be_measured_is_named():
    PPO("MlpPolicy", "CartPole-v1").save("model")
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save("values")
    Path("text.zip").write_text("no model")
    for arguments, message in [
        (["model.zip"], "Give env"),
        (["model.zip", "--env=Acrobot-v1"], "is not the task of"),
        (["model.zip", "--env=CartPole-v1", "--vec-normalize=text.zip"], "cannot open text.zip"),
        (["values.zip", "--env=CartPole-v1"], "no critic of states"),
        (["text.zip", "--env=CartPole-v1"], "cannot open text.zip"),
        (["absent.zip", "--env=CartPole-v1"], "cannot open absent.zip"),
    ]:
        assert message in cli("horizon", *arguments).stderr
