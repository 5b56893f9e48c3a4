"""Tasks that start processes or get stuck. Each notes the ids of its processes as files in `pids/`."""

import ctypes
import multiprocessing
import os
import subprocess
import time
from pathlib import Path

import gymnasium as gym
from tasks import Walk


def note(kind, pid):
    Path("pids").mkdir(exist_ok=True)
    Path("pids", f"{kind}-{pid}").touch()


class Simulated(Walk):
    def __init__(self, forks=False):
        super().__init__()
        if forks:
            self.simulator = multiprocessing.get_context("fork").Process(target=time.sleep, args=(900,))
            self.simulator.start()
        else:
            self.simulator = subprocess.Popen(["sleep", "900"])
        note("simulator", self.simulator.pid)
        note("host", os.getpid())

    def close(self):
        self.simulator.terminate()
        (getattr(self.simulator, "join", None) or self.simulator.wait)()
        note("closed", self.simulator.pid)


class Stuck(Walk):
    """Waits in native code that keeps the interpreter's lock, and that no signal cuts short."""

    steps = 0

    def step(self, action):
        self.steps += 1
        # Not yet in the trials that come before training.
        if self.steps >= 200:
            note("stuck", os.getpid())
            lock, libc = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
            libc.pthread_mutex_lock(lock)
            libc.pthread_mutex_lock(lock)
        return super().step(action)


gym.register("Simulated-v0", Simulated, max_episode_steps=50)
gym.register("Stuck-v0", Stuck)
