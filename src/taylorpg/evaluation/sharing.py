"""An evaluation's episodes, shared out between processes. The result is the one that a single process gives."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor

import gymnasium as gym

from taylorpg.envs.locomotion import steps_directly
from taylorpg.envs.task import Task
from taylorpg.evaluation.playing import Episode, Evaluation, Player, summarise
from taylorpg.system.limits import usable_cores
from taylorpg.system.processes import Child

# About what a process takes to start.
_SECONDS_WORTH_A_PROCESS = 0.5


class _Partner:
    """What each extra process does."""

    def open(self, player: Player, task: Task) -> None:
        self._player, self._env = player, task.make()

    def episode(self, number: int) -> Episode:
        return self._player.episode(self._env, number)

    def close(self) -> None:
        """The process ends next."""


def play_on_every_core(player: Player, task: Task, env: gym.Env, episodes: int) -> Evaluation:
    """Only our own agents on Gymnasium's locomotion tasks are known to carry nothing from one episode to the next."""
    if player.recorded or not (player.driver.agent and player.cutoff and steps_directly(task)):
        return player.play(env, episodes)
    numbers, played = iter(range(episodes)), {}

    def play_in(partner: Child) -> None:
        partner.call("open", player, task)
        partner.result()
        for number in numbers:
            partner.call("episode", number)
            played[number] = partner.result()

    began, jobs = time.perf_counter(), list[Future]()
    with ThreadPoolExecutor(usable_cores()) as threads, contextlib.ExitStack() as stack:
        for number in numbers:
            played[number] = player.episode(env, number)
            seconds_left = (time.perf_counter() - began) * (episodes / (number + 1) - 1)
            while len(jobs) < min(usable_cores() - 1, seconds_left // _SECONDS_WORTH_A_PROCESS):
                stack.callback((partner := Child(_Partner, "evaluating")).close)
                # One that is still starting has its thread waiting on the pipe.
                stack.callback(partner.kill)
                jobs.append(threads.submit(play_in, partner))
        if len(played) < episodes:
            for job in jobs:
                job.result()
    return summarise([played[number] for number in range(episodes)])
