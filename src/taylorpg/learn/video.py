"""Filming an episode, with or without a screen."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

from taylorpg.envs.task import Task
from taylorpg.errors import RunError, SettingError, TaskError, import_extra
from taylorpg.runs.files import writing


@contextlib.contextmanager
def filming(task: Task, path: Path) -> Iterator[tuple[gym.Env, Callable[[], None]]]:
    """An environment, and a function that adds its present frame to the video at `path`."""
    ffmpeg = import_extra("imageio_ffmpeg", "A video", "imageio-ffmpeg pygame-ce")
    if path.suffix != ".mp4" or path.exists():
        raise SettingError(f"The video needs a new file whose name ends in .mp4, not {path}.")
    if task.spec is not None:
        task = replace(task, factory=functools.partial(task.factory, render_mode="rgb_array"))  # type: ignore[call-arg]
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(contextlib.closing(task.make()))
        if env.render_mode != "rgb_array":
            raise TaskError("A video needs an environment that is made with render_mode='rgb_array'.")
        if hasattr(env.unwrapped, "mujoco_renderer"):
            _choose_mujoco_backend()
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        writer = None

        def shoot() -> None:
            nonlocal writer
            frame = np.ascontiguousarray(env.render(), np.uint8)
            if writer is None:
                size, fps = frame.shape[1::-1], env.metadata.get("render_fps") or 30
                frames = ffmpeg.write_frames(str(path.absolute()), size, fps=fps, macro_block_size=2)
                writer = stack.enter_context(contextlib.closing(frames))
                writer.send(None)
            writer.send(frame)

        yield env, shoot
    if not path.exists():
        raise RunError(f"Cannot write {path}. Choose a folder that can be written to.")


def _choose_mujoco_backend() -> None:
    if sys.platform != "linux" or os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY"):
        return
    # A process can load one OpenGL platform only, so each is tried in a process of its own.
    probe = [sys.executable, "-P", "-c", "import mujoco; mujoco.GLContext(8, 8).make_current()"]
    for backend in ("osmesa", "egl"):
        if not subprocess.run(probe, env=os.environ | {"MUJOCO_GL": backend}, capture_output=True).returncode:
            os.environ["MUJOCO_GL"] = backend
            return
    raise TaskError("Filming MuJoCo without a screen needs OSMesa or EGL. Install one: sudo apt-get install libosmesa6")
