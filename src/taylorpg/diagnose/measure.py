"""Returns and gradients under many discount curves, from episodes of a stored agent."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.collect.episodes import Episodes
from taylorpg.collect.pool import Pool
from taylorpg.collect.rollout import Rollout
from taylorpg.diagnose.returns import Played, baselines, played_episodes, returns_under
from taylorpg.discounting import Discount, Experience, choose_discount
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import RunError, SettingError
from taylorpg.estimators import series_value
from taylorpg.expansion import Expansion
from taylorpg.networks.exploring import ExploringPolicy
from taylorpg.networks.policy import Policy
from taylorpg.seeding import Stream
from taylorpg.settings import RunSettings, Settings
from taylorpg.settings.fields import checked_number
from taylorpg.storage.run import RunFolder
from taylorpg.training import setup
from taylorpg.training.memory import bytes_per_step
from taylorpg.training.state import TrainState, load_state
from taylorpg.training.view import View

MIN_STEPS, MAX_STEPS = 3200, 10**9
GROUPS, MOST_ENVS = 32, 8
ORDERS = (0, 1, 2, 4, 8, 16)
BLOCK_STEPS, BLOCK_BYTES = 400_000, 2**30
_BASELINE_UNITS = 64


class Measurement(NamedTuple):
    """Groups are independent parts of the play, so their spread is the noise."""

    curves: list[Expansion]
    """From the shortest to the far-sighted: plain discounts below γ, the orders around γ, and γ' itself."""
    own: int
    """Which of them the run trained with."""
    estimated: Float[np.ndarray, "groups curves"]
    """NaN for a curve below γ, and for a group in which no episode began."""
    realised: Float[np.ndarray, "groups curves"]
    gradients: Float[np.ndarray, "groups curves parameters"]
    """Per step, in the actor's last layer."""
    was_cut: bool
    """Whether the play was too short for some episodes to reach their time limit."""


def measure(run: RunFolder, env: str | Factory | None, steps: int, seed: int) -> Measurement:
    steps = checked_number("steps", steps, int, MIN_STEPS, MAX_STEPS)
    if seed < 0:
        raise SettingError("seed must be 0 or more.")
    settings, checkpoint = run.read_settings(), run.read_checkpoint()
    with setup.stored_task(run, settings, env, "horizon") as task:
        if checkpoint is None:
            raise RunError(f"{run.path} has no checkpoint. Train it first: taylorpg resume {run.path}")
        setup.match_checkpoint(task, checkpoint)
        architecture = setup.architecture_for(task, settings)
        state, limit = load_state(run, checkpoint, architecture, settings), task.interface.time_limit
        curves, own = curves_around(choose_discount(settings.discount).expansion(state.discount), limit)
        policy = ExploringPolicy(architecture, state.actor.network.for_numpy(), state.observations)
        sums, was_cut = [0.0] * 5, False
        for rollout in _blocks(task, settings, policy, steps, seed):
            played = played_episodes(rollout, limit, GROUPS)
            block = _sums(rollout, played, policy, curves, own, state, settings)
            sums, was_cut = [old + new for old, new in zip(sums, block, strict=True)], was_cut or played.was_cut
    episodes, samples, estimated, realised, gradients = map(np.asarray, sums)
    used, episodes = samples > 0, np.where(episodes > 0, episodes, np.nan)[:, None]
    per_step = gradients[used] / samples[used].mean()
    return Measurement(curves, own, (estimated / episodes)[used], (realised / episodes)[used], per_step, was_cut)


def curves_around(used: Expansion, limit: int | None) -> tuple[list[Expansion], int]:
    """The curves to compare, and the place of the one that is nearest to `used`."""
    # The score is the plain sum of an episode's rewards, whatever γ' the run reached for.
    far = 1.0 if limit or used.gamma_prime == used.gamma else used.gamma_prime
    reach = min(replace(used, order=0).horizon, limit or 4**7)
    shorter = [Expansion(1 - 4.0**-rung, 1 - 4.0**-rung, 0) for rung in range(8) if 2 * 4**rung <= reach]
    orders = [Expansion(used.gamma, far, k) for k in sorted({*ORDERS, used.order})] if used.gamma < 1 else []
    curves = [*shorter, *orders, Expansion(far, far, 0)]
    misses = [abs(math.log(curve.horizon / used.horizon)) for curve in orders]
    return curves, len(shorter) + (int(np.argmin(misses)) if orders else 0)


def _blocks(task: Task, settings: Settings, policy: Policy, steps: int, seed: int) -> Iterator[Rollout]:
    """`steps` in all, in rollouts of a bounded size that each begin with new episodes."""
    most = max(MIN_STEPS, min(BLOCK_STEPS, BLOCK_BYTES // bytes_per_step(policy.architecture, settings)))
    blocks = -(-steps // most)
    # Fewer environments play longer, and so reach the end of longer episodes.
    envs = max(1, min(settings.run.envs, MOST_ENVS, steps // blocks // (task.interface.time_limit or 1)))
    for block in range(blocks):
        run = RunSettings(
            seed=Stream.HORIZON.task_seed(seed, block),
            envs=envs,
            rollout=steps // blocks // envs,
            workers=settings.run.workers,
        )
        # Even for a JAX task, since the exploring policy is NumPy.
        with contextlib.closing(Pool(task, run)) as pool:
            pool.start(Episodes.first(envs, policy.architecture))
            yield pool.collect(policy, 0)[0]


def _sums(
    rollout: Rollout,
    played: Played,
    policy: Policy,
    curves: list[Expansion],
    own: int,
    state: TrainState,
    settings: Settings,
) -> tuple[np.ndarray, ...]:
    """For each group: its episodes and steps, and the sums of its estimated values, returns and gradients."""
    # Every environment begins with an empty memory.
    state = state._replace(critic_memory=np.zeros_like(rollout.memories[0]))
    view, gamma = View(state, policy, rollout, settings), curves[own].gamma
    returns = played.pick(returns_under(rollout, curves))
    values = _values_within_episodes(view.experience, played, gamma, choose_discount(settings.discount), state)
    units = np.hstack(
        [values[:, None] / (np.abs(values).max() or 1), played.pick(view.critic.units[..., -_BASELINE_UNITS:])]
    )
    advantages = returns - baselines(units, returns, played, curves)
    encoded, residuals, starts = (
        played.pick(view.actor_units),
        played.pick(view.residuals),
        played.pick(rollout.steps) == 0,
    )
    rows = []
    for group in range(GROUPS):
        members = played.groups == group
        inputs = np.hstack([encoded[members], np.ones((members.sum(), 1))])
        gradients = [(inputs.T @ (residuals[members] * gains[:, None])).ravel() for gains in advantages[members].T]
        first = np.flatnonzero(starts & members)
        estimated = _estimated([values[row : row + played.to_end[row]] for row in first], curves, gamma)
        rows.append((len(first), len(inputs), estimated, returns[first].sum(axis=0), gradients))
    return tuple(map(np.array, zip(*rows, strict=True)))


def _values_within_episodes(
    experience: Experience, played: Played, gamma: float, discount: Discount, state: TrainState
) -> Float[np.ndarray, " rows"]:
    """The critic's V_γ, less what it expects after the episode's cut."""
    values, following = map(played.pick, discount.plain_values(state.discount, experience))
    beyond = np.where(played.pick(experience.terminated), 0, following)[np.arange(len(values)) + played.to_end - 1]
    return values - gamma**played.to_end * beyond


def _estimated(episodes: list[Float[np.ndarray, " steps"]], curves: list[Expansion], gamma: float) -> list[float]:
    """The summed values of the episodes' first states under each curve, from V_γ alone."""
    summed = np.zeros(max(map(len, episodes), default=1))
    for values in episodes:
        summed[: len(values)] += values
    # No term has an order above its step, so this order is γ' itself.
    far = Expansion(gamma, curves[-1].gamma, len(summed) if gamma < curves[-1].gamma else 0)
    return [float(series_value(c, summed)) if c.gamma == gamma else math.nan for c in (*curves[:-1], far)]
