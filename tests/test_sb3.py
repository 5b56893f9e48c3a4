import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import oracles
import pytest
import torch
from driving import ROOT, python
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation
from sb3_contrib import TRPO
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from tasks import Constant, Walk

import taylorpg
from taylorpg.sb3 import TaylorPPO, TaylorRecurrentPPO, TaylorTRPO
from taylorpg.sb3.heads import standing_in
from taylorpg.sb3.saturation import saturation_cost
from taylorpg.settings import DiscountSettings, LearnerConstants
from taylorpg.targets.automatic import AutomaticDiscount

torch.set_num_threads(1)
both = pytest.mark.parametrize("kind", [TaylorPPO, TaylorTRPO])
SMALL = {"n_steps": 16, "batch_size": 16, "seed": 0, "device": "cpu"}


def walk():
    """Both terminates and is truncated."""
    return TimeLimit(TransformObservation(Walk(), np.copy, None), 11)


def seen_as(space, convert):
    return lambda: TransformObservation(walk(), convert, space)


def model_of(kind, env=walk, policy="MlpPolicy", **options):
    return kind(policy, make_vec_env(env, 2), **SMALL | {"gamma": 0.8} | options)


def heads_of(model, observations):
    with torch.no_grad(), standing_in(model.policy, model.critic.heads):
        return model.policy.predict_values(model.policy.obs_to_tensor(np.array(observations))[0]).double().numpy()


@pytest.mark.parametrize(("parent", "kind"), [(PPO, TaylorPPO), (TRPO, TaylorTRPO)])
def test_order_zero_is_the_parent(parent, kind):
    expected = model_of(parent).learn(96).policy.parameters_to_vector()
    np.testing.assert_allclose(model_of(kind, order=0).learn(96).policy.parameters_to_vector(), expected, atol=1e-5)
    assert np.abs(model_of(kind).learn(96).policy.parameters_to_vector() - expected).max() > 1e-4


class Tape(gym.Wrapper):
    """Remembers each true step, below everything that SB3 does to it."""

    def __init__(self):
        super().__init__(walk())
        self.rows = []

    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        self.t = 0
        return self.last, info

    def step(self, action):
        result = self.env.step(action)
        self.rows.append((self.last, *result[:4], self.t))
        self.last, self.t = result[0], self.t + 1
        return result


def last_rollout(model):
    """For each copy: observations, next observations, rewards, terminated, truncated and episode steps."""
    return [map(np.array, zip(*rows[-16:], strict=True)) for rows in model.env.get_attr("rows")]


class OnRolloutEnd(BaseCallback):
    def __init__(self, check):
        super().__init__()
        self._on_rollout_end = lambda: check(self.model)

    def _on_step(self):
        return True


@both
def test_order_two_equals_the_forward_sum_across_truncations_and_rollouts(kind):
    ends = []

    def check(model):
        for copy, (seen, following, rewards, terminated, truncated, _) in enumerate(last_rollout(model)):
            values, next_values = heads_of(model, seen), heads_of(model, following)
            expected = oracles.taylor_advantages(0.8, 0.95, 0.95, rewards, terminated, truncated, values, next_values)
            np.testing.assert_allclose(model.rollout_buffer.advantages[:, copy], expected, atol=1e-4)
            targets = oracles.head_targets(0.8, 0.95, rewards, terminated, truncated, next_values)
            np.testing.assert_allclose(
                model.rollout_buffer.head_targets[16 * copy : 16 * copy + 16], targets, atol=1e-4
            )
            ends.append((terminated.any(), truncated.any(), not (terminated[-1] or truncated[-1]), values[:, 2].any()))

    model_of(kind, Tape, order=2, gamma_prime=0.95, learning_rate=0.01).learn(160, callback=OnRolloutEnd(check))
    assert np.any(ends, axis=0).all()


@both
def test_every_head_learns_its_value_through_a_time_limit(kind):
    model = model_of(kind, lambda: TimeLimit(Constant(), 3), order=2, gamma=0.5, learning_rate=0.01).learn(32 * 25)
    np.testing.assert_allclose(heads_of(model, [[0.0]]), [[2, 2, 2]], atol=0.05)


@both
def test_weights_follow_the_episode_and_come_after_normalising(kind):
    model = model_of(kind, Tape, weighting="gamma").learn(64)
    buffer, steps = (model.rollout_buffer, np.concatenate([list(columns)[-1] for columns in last_rollout(model)]))
    assert steps[[0, 16]].any()
    everything = [0.8 ** row[-1] for rows in model.env.get_attr("rows") for row in rows]
    raw = buffer.advantages.ravel()
    expected = (raw - raw.mean()) / raw.std() * 0.8**steps / np.mean(everything)
    np.testing.assert_allclose(buffer._get_samples(np.arange(32)).advantages, expected, atol=1e-4)
    assert model.normalize_advantage


def test_sb3_does_not_normalise_again_after_the_weighting():
    model = model_of(TaylorPPO, weighting="gamma", batch_size=32, n_epochs=1, learning_rate=0).learn(32)
    weighted = model.rollout_buffer._get_samples(np.arange(32)).advantages.mean().item()
    assert abs(weighted) > 0.01
    assert model.logger.name_to_value["train/policy_gradient_loss"] == pytest.approx(-weighted, abs=1e-5)


class OwnBuffer(RolloutBuffer):
    pass


class OwnPolicy(ActorCriticPolicy):
    def predict_values(self, obs):
        return super().predict_values(obs) * 1.0


IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
FEATURES = {
    "cnn": {
        "policy": "CnnPolicy",
        "env": seen_as(IMAGE, lambda x: np.full(IMAGE.shape, 200 * (x[0] > 0), np.uint8)),
        "policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}},
    },
    "multi-input": {
        "policy": "MultiInputPolicy",
        "env": seen_as(
            spaces.Dict(x=Walk.observation_space, side=spaces.Discrete(2)), lambda x: {"x": x, "side": int(x[0] > 0)}
        ),
    },
    "discrete": {"env": "FrozenLake-v1"},
    "policy_kwargs": {
        "policy_kwargs": {
            "net_arch": {"pi": [8], "vf": [5]},
            "share_features_extractor": False,
            "optimizer_class": torch.optim.SGD,
        }
    },
    "gsde": {"use_sde": True, "sde_sample_freq": 4},
    "own classes": {"policy": OwnPolicy, "rollout_buffer_class": OwnBuffer},
    "full weighting": {"weighting": "full"},
    "taylor weighting": {"weighting": "taylor", "weight_order": 3},
}


@both
@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_trains_saves_loads_and_trains_on(kind, feature):
    model = model_of(kind, order=2, **FEATURES[feature]).learn(32)
    assert model.critic.heads.weight[1:].any()
    model.save("model")
    loaded = kind.load("model", make_vec_env(FEATURES[feature].get("env", walk), 1), device="cpu")
    assert (loaded.expansion, loaded.weighting) == (model.expansion, model.weighting)
    assert torch.equal(loaded.critic.heads.weight[1:], model.critic.heads.weight[1:])
    loaded.learn(16, reset_num_timesteps=False)
    assert not torch.equal(loaded.critic.heads.weight[1:], model.critic.heads.weight[1:])
    assert np.isfinite(loaded.policy.parameters_to_vector()).all()


@both
def test_subprocesses_normalising_callbacks_logging_and_a_second_call(kind):
    envs = VecNormalize(make_vec_env(walk, 2, vec_env_cls=SubprocVecEnv))
    model = kind("MlpPolicy", envs, gamma=0.8, **SMALL)
    assert model.gamma_prime == 1 - 1 / 11
    model.set_logger(configure("log", ["json"]))
    evaluation = EvalCallback(VecNormalize(make_vec_env(walk), training=False), eval_freq=16, n_eval_episodes=2)
    model.learn(64, callback=evaluation).learn(32)
    assert (evaluation.n_calls, np.isfinite(evaluation.last_mean_reward)) == (32, True)
    env, total, ended = walk(), 0.0, False
    observation, _ = env.reset(seed=5)
    while not ended:
        observation, reward, *flags, _ = env.step(model.predict(observation, deterministic=True)[0])
        total, ended = total + reward, any(flags)
    assert evaluate_policy(model, make_vec_env(walk, seed=5), 1)[0] == pytest.approx(total, abs=1e-5)
    envs.close()
    assert {"train/explained_variance_1", "train/effective_horizon"} <= json.loads(
        Path("log/progress.json").read_text().splitlines()[-1]
    ).keys()


def test_value_clipping_sees_each_heads_own_old_value():
    model = model_of(TaylorPPO, order=2, clip_range_vf=0.2).learn(64)
    model.collect_rollouts(model.env, model._init_callback(None), model.rollout_buffer, 16)
    samples = next(model.rollout_buffer.get(8))
    np.testing.assert_allclose(samples.old_values, heads_of(model, samples.observations.numpy()), atol=1e-5)


def test_saved_models_predict_the_same_in_a_new_process_without_jax():
    expected = []
    for kind in (TaylorPPO, TaylorTRPO):
        model = model_of(kind, order=3).learn(32)
        model.save(kind.__name__)
        expected.append(model.predict(np.ones(2), deterministic=True)[0].tolist())
    code = """
import sys, numpy, taylorpg.sb3 as sb3
models = [kind.load(kind.__name__) for kind in (sb3.TaylorPPO, sb3.TaylorTRPO)]
print([model.predict(numpy.ones(2), deterministic=True)[0].tolist() for model in models])
assert "jax" not in sys.modules
"""
    assert json.loads(python("-c", code).stdout) == expected


def test_the_policy_stays_an_ordinary_one_in_both_directions():
    old = model_of(PPO).learn(32)
    new = model_of(TaylorPPO)
    new.policy.load_state_dict(old.policy.state_dict())
    new.learn(32).policy.save("policy")
    np.testing.assert_array_equal(
        ActorCriticPolicy.load("policy").parameters_to_vector(), new.policy.parameters_to_vector()
    )


def test_what_cannot_work_is_refused_with_the_change_it_needs():
    class OneValue(ActorCriticPolicy):
        def predict_values(self, obs):
            return super().predict_values(obs)[:, :1]

    class OwnAdvantages(RolloutBuffer):
        def compute_returns_and_advantage(self, last_values, dones):
            pass

    for options, message in (
        ({"policy": OneValue}, "OneValue.*must return that layer's output"),
        ({"rollout_buffer_class": OwnAdvantages}, "use order=0"),
        ({"gamma_prime": 0.5}, "below gamma"),
        ({"weighting": "gama"}, "Did you mean 'gamma'"),
    ):
        with pytest.raises(ValueError, match=message):
            model_of(TaylorPPO, **options)


@pytest.mark.parametrize("options", [{}, {"order": 8}, {"weighting": "taylor"}], ids=str)
@pytest.mark.parametrize("limit", [50, 200, 1000])
def test_the_default_discount_is_the_trainers(limit, options):
    model = TaylorPPO("MlpPolicy", TimeLimit(Walk(), limit), gamma=0.99, **SMALL, **options)
    assert model.expansion == DiscountSettings(gamma=0.99, **options).for_time_limit(limit).expansion


def test_a_model_that_0_2_0_saved_without_its_gamma_prime_keeps_the_one_it_had():
    model = TaylorPPO("MlpPolicy", Walk(), gamma=0.99, **SMALL).learn(16)
    model.gamma_prime = None
    model.save("model")
    assert TaylorPPO.load("model", Walk()).gamma_prime == 0.999


def test_a_model_that_0_2_0_saved_opens_whole_and_carries_on():
    model = TaylorPPO.load(ROOT / "tests/stored/sb3-0.2.0.zip", gym.make("CartPole-v1"))
    assert model.expansion == taylorpg.Expansion(0.99, 0.998, 1)
    assert model.critic.heads.weight[:, 0].tolist() == pytest.approx([0.85453928, -0.00553064])
    model.learn(32, reset_num_timesteps=False)
    assert [state["step"] for state in model.critic.heads.optimiser_states] == [30, 30]


@pytest.mark.parametrize("normalise", [False, True])
def test_the_automatic_horizon_is_the_default_and_is_short_where_the_future_is_noise(normalise):
    envs = make_vec_env(lambda: gym.make("taylorpg.suite:Offers-v0"), 8)
    model = TaylorPPO(
        "MlpPolicy", VecNormalize(envs) if normalise else envs, n_steps=256, n_epochs=1, batch_size=512, seed=0
    )
    assert model.critic.horizon == 16384
    assert model.learn(30_000).logger.name_to_value["train/effective_horizon"] < 16
    for given in ({"gamma": 0.99}, {"gamma_prime": 1}, {"order": 1}, {"weighting": "uniform"}):
        assert TaylorPPO("MlpPolicy", envs, **given).expansion == taylorpg.Expansion(0.99, 1, 1)


def test_the_automatic_horizon_takes_the_parents_trace():
    def advantages(**options):
        model = TaylorPPO("MlpPolicy", make_vec_env(Tape, 2), **SMALL | options).learn(1)
        return model.rollout_buffer.advantages.tolist()

    assert advantages() == advantages(gae_lambda=0.95) != advantages(gae_lambda=0.8)


def test_the_automatic_horizon_sees_the_true_steps_and_raw_rewards_through_vecnormalize(monkeypatch):
    seen, estimate = [], AutomaticDiscount.estimate
    monkeypatch.setattr(AutomaticDiscount, "estimate", lambda *given: seen.append(given[2]) or estimate(*given))
    model = TaylorPPO("MlpPolicy", VecNormalize(make_vec_env(Tape, 2), clip_reward=1e9), **SMALL).learn(160)
    assert any(experience.truncated.any() for experience in seen[1:])
    for copy, rows in enumerate(model.env.get_attr("rows")):
        _, _, rewards, terminated, truncated, steps = map(np.array, zip(*rows, strict=True))
        expected = {"rewards": rewards, "terminated": terminated, "truncated": truncated & ~terminated, "steps": steps}
        for name, column in expected.items():
            found = np.concatenate([getattr(experience, name)[:, copy] for experience in seen])
            np.testing.assert_allclose(found, column, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"shared_lstm": True, "enable_critic_lstm": False}], ids=str)
def test_the_recurrent_class_reads_the_values_that_its_parent_stored_and_bootstrapped_from(options):
    checked = []

    def check(model):
        buffer = model.rollout_buffer
        ours = buffer.returns.copy()
        # Head 0 follows GAE, which the parent computes from its own values and its own rewards at truncations.
        buffer.values = np.array(stored[-16:])
        RolloutBuffer.compute_returns_and_advantage(buffer, last_value(model), model._last_episode_starts)
        np.testing.assert_allclose(ours, buffer.returns, atol=1e-4)
        checked.append(len(model.critic._finals))

    def last_value(model):
        starts = torch.tensor(model._last_episode_starts).float()
        return model.policy.predict_values(torch.tensor(model._last_obs), model._last_lstm_states.vf, starts).detach()

    stored, callback = [], OnRolloutEnd(check)
    callback._on_step = lambda: stored.append(callback.locals["values"].numpy().ravel()) or True
    small = {"lstm_hidden_size": 8, "n_lstm_layers": 2} | options
    model_of(TaylorRecurrentPPO, policy="MlpLstmPolicy", policy_kwargs=small, n_epochs=2).learn(128, callback=callback)
    assert sum(checked) > 1


@pytest.mark.parametrize(("task", "bound"), [("CartPole-v1", 4), ("Pendulum-v1", 3)])
def test_saturation_costs_what_it_would_as_a_term_of_the_loss(task, bound):
    policy = PPO("MlpPolicy", task, seed=0).policy
    layer, units = policy.action_net, 500 * torch.randn(7, 64)
    cost = 0.01 * (layer(units).abs() - bound).relu().square().sum(axis=1).mean()
    (expected,) = torch.autograd.grad(cost, layer.weight)
    with saturation_cost(policy, 0.5, LearnerConstants()):
        (found,) = torch.autograd.grad(0 * layer(units).sum(), layer.weight)
    assert expected.any()
    torch.testing.assert_close(found, expected)


def test_a_callbacks_change_to_the_returns_is_honoured_or_refused():
    def raise_returns(model):
        model.rollout_buffer.returns += 100

    def value(*callbacks):
        model = model_of(TaylorPPO, order=1, learning_rate=0.01).learn(128, callback=list(callbacks))
        return model.policy.predict_values(torch.tensor(model._last_obs)).mean().item()

    assert value(OnRolloutEnd(raise_returns)) > value() + 0.5
    with pytest.raises(taylorpg.SettingError, match="or give gamma"):
        TaylorPPO("MlpPolicy", make_vec_env(Tape, 2), **SMALL).learn(1, callback=OnRolloutEnd(raise_returns))
