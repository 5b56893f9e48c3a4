"""Returns and gradients at several orders, from whole episodes of a stored agent."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from taylorpg.envs.task import Factory, open_task
from taylorpg.errors import RunError, SettingError
from taylorpg.estimators import advantages, series_value
from taylorpg.expansion import Expansion
from taylorpg.learn.api import architecture_for, complete_for, task_source
from taylorpg.learn.episodes import Episodes
from taylorpg.learn.limits import worker_count
from taylorpg.learn.network import Network
from taylorpg.learn.policy import Policy
from taylorpg.learn.pool import Pool
from taylorpg.learn.rollout import Rollout
from taylorpg.learn.state import load_state
from taylorpg.learn.streams import Stream
from taylorpg.runs.folder import RunFolder

COPIES = 32
ORDERS = (0, 1, 2, 4, 8, 16)
_BASELINE_UNITS = 64


class Measurement(NamedTuple):
    """Each array is [copies, curves, ...]. Copies are independent, so their spread is the noise."""

    own_order: int
    curves: list[Expansion]
    """One for each order, and then γ' itself."""
    estimated: np.ndarray
    realised: np.ndarray
    gradients: np.ndarray

    @property
    def orders(self) -> list[int]:
        return [curve.order for curve in self.curves[:-1]]


class _Play(NamedTuple):
    """One copy's whole episodes, end to end."""

    features: np.ndarray
    actions: np.ndarray
    starts: np.ndarray
    steps_left: np.ndarray
    returns: np.ndarray
    """[steps, curves]"""
    values: np.ndarray
    """The critic's V_γ, less what it expects after the episode's cut."""


def measure(run: RunFolder, env: str | Factory | None, steps: int, seed: int) -> Measurement:
    if not 100 * COPIES <= steps <= 10**6 * COPIES or seed < 0:
        raise SettingError(f"steps must be from {100 * COPIES:,} to {10**6 * COPIES:,}, and seed 0 or more.")
    settings = run.read_settings()
    task = open_task(task_source(run, settings, env, "horizon"), settings.env_kwargs)
    architecture = architecture_for(task, settings)
    state = load_state(run, architecture, settings)
    if not state.updates:
        raise RunError(f"{run.path} has no checkpoint yet. Train it first: taylorpg resume {run.path}")
    expansion, policy = settings.expansion, state.policy(architecture)
    # At η = 0.01 the window is all but order 0, and no setting of it is a whole order.
    own_order = 0 if settings.advantage == "window" else settings.order
    orders = sorted({*ORDERS, own_order}) if expansion.gamma < 1 else [0]
    curves = [
        *(replace(expansion, order=k) for k in orders),
        Expansion(expansion.gamma_prime, expansion.gamma_prime, 0),
    ]

    limit = task.interface.time_limit
    length = max(int(steps) // COPIES, limit or 0)
    sampling = complete_for(task, replace(settings, envs=COPIES, rollout=length, minibatch=1, tensorboard=False))
    with contextlib.closing(Pool(task, Stream.HORIZON.task_seed(seed), COPIES, worker_count(sampling))) as pool:
        pool.restore(Episodes.first(COPIES))
        rollout = pool.collect(policy, 0, length)

    critic = architecture.critic(settings.estimator().heads)
    named = critic.unpack(state.critic.parameters)
    # Whether an episode counts depends only on when it began, so long ones are not under-counted.
    latest_start = length - (limit or length // 2)
    plays = list(
        _plays(rollout, policy, curves, latest_start, lambda x: critic.outputs(named, x)[:, 0] * state.returns.scale)
    )
    hidden = functools.partial(_last_hidden_layer, critic, named)
    return Measurement(
        own_order,
        curves,
        estimated=np.array([_estimated(play, curves) for play in plays]),
        realised=np.array([play.returns[play.starts].mean(axis=0) for play in plays]),
        gradients=_gradients(policy, plays, _advantages(plays, curves, hidden), length),
    )


def _plays(
    rollout: Rollout,
    policy: Policy,
    curves: list[Expansion],
    latest_start: int,
    value: Callable[[np.ndarray], np.ndarray],
) -> Iterator[_Play]:
    length, limit = len(rollout.rewards), policy.architecture.interface.time_limit
    done = rollout.terminated | rollout.truncated
    returns = _returns(rollout.rewards, done, curves)
    for copy in range(COPIES):
        t = rollout.steps[:-1, copy]
        starts = np.flatnonzero(t == 0)
        ends = np.append(starts[1:], length)[starts <= latest_start]
        starts, rows = starts[: len(ends)], slice(ends[-1])
        features = policy.features(rollout.observations[rows, copy], t[rows])
        last = ends - 1
        cut = ~rollout.terminated[last, copy] & ~(policy.architecture.observes_time & (t[last] + 1 == limit))
        beyond = cut * value(policy.features(rollout.next_observations[last, copy], t[last] + 1))
        to_end = np.repeat(ends, ends - starts) - np.arange(ends[-1])
        values = value(features) - curves[0].gamma ** to_end * np.repeat(beyond, ends - starts)
        steps_left = limit - t[rows] if limit else length - np.arange(ends[-1])
        yield _Play(features, rollout.actions[rows, copy], starts, steps_left, returns[rows, copy], values)


def _returns(rewards: np.ndarray, done: np.ndarray, curves: list[Expansion]) -> np.ndarray:
    """What each step went on to earn in its episode under each curve, [T, N, curves]."""

    def by_order(expansion: Expansion) -> np.ndarray:
        nothing = np.zeros((*rewards.shape, expansion.order + 1))
        flags = {"terminated": done, "truncated": done}
        return advantages(expansion, 1.0, rewards=rewards, values=nothing, next_values=nothing, **flags).terms.cumsum(
            -1
        )

    return np.concatenate([by_order(curves[-2])[..., [c.order for c in curves[:-1]]], by_order(curves[-1])], axis=-1)


def _estimated(play: _Play, curves: list[Expansion]) -> list[float]:
    """The mean value of the episodes' first states under each curve, from V_γ alone."""
    episodes = np.split(play.values, play.starts[1:])
    mean_values = np.zeros(max(map(len, episodes)))
    for values in episodes:
        mean_values[: len(values)] += values / len(episodes)
    # No term has an order above its step, so this order is γ' itself.
    limit = replace(curves[0], order=len(mean_values) if curves[0].gap else 0)
    return [float(series_value(curve, mean_values)) for curve in (*curves[:-1], limit)]


def _last_hidden_layer(critic: Network, named: dict[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    units = np.tanh(Network(critic.sizes[:-1]).outputs(named, features)) if len(critic.sizes) > 2 else features
    return np.hstack([np.ones((len(units), 1)), critic.outputs(named, features)[:, :1], units[:, :_BASELINE_UNITS]])


def _advantages(
    plays: list[_Play], curves: list[Expansion], hidden: Callable[[np.ndarray], np.ndarray]
) -> list[np.ndarray]:
    """Returns less a baseline that is fitted on the other copies, and so cuts noise without adding bias."""
    result = [play.returns.copy() for play in plays]
    units = [hidden(play.features) for play in plays]
    for place, curve in enumerate(curves):
        reach = curve.weights(np.arange(max(play.steps_left.max() for play in plays))).cumsum()

        def design(copy: int, reach: np.ndarray = reach) -> np.ndarray:
            return np.hstack([units[copy], units[copy] * (reach[plays[copy].steps_left - 1, None] / reach[-1] - 1)])

        sums = [(x.T @ x, x.T @ plays[copy].returns[:, place]) for copy in range(COPIES) for x in [design(copy)]]
        all_squares, all_products = (np.sum(part, axis=0) for part in zip(*sums, strict=True))
        ridge = 1e-5 * all_squares[0, 0] * np.eye(len(all_squares))
        for copy, (squares, products) in enumerate(sums):
            result[copy][:, place] -= design(copy) @ np.linalg.solve(
                all_squares - squares + ridge, all_products - products
            )
    return result


def _gradients(policy: Policy, plays: list[_Play], gains: list[np.ndarray], length: int) -> np.ndarray:
    """Σ_t gain(t) ∇log π per episode, [copies, curves, parameters]."""
    architecture = policy.architecture

    @jax.jit
    @jax.jacrev
    def gradient(parameters: jax.Array, features: jax.Array, actions: jax.Array, gains: jax.Array) -> jax.Array:
        return architecture.distribution(architecture.actor.unpack(parameters), features).log_prob(actions) @ gains

    def padded(rows: np.ndarray) -> np.ndarray:
        return np.pad(rows, ((0, length - len(rows)), (0, 0))).astype(np.float32)

    # Single precision must not depend on the rewards' units.
    unit = max(np.abs(rows).max() for rows in gains) or 1.0
    sums = [
        gradient(policy.parameters, *map(padded, (p.features, p.actions, g / unit)))
        for p, g in zip(plays, gains, strict=True)
    ]
    return np.array(sums, np.float64) * unit / np.mean([len(play.starts) for play in plays])
