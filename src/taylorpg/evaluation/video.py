"""Filming an episode, with or without a screen."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np

from taylorpg.envs.failures import close_env
from taylorpg.envs.task import Task
from taylorpg.errors import RunError, SettingError, TaskError, import_extra
from taylorpg.storage.files import writing
from taylorpg.system.processes import Child


@contextlib.contextmanager
def filming(task: Task, path: Path) -> Iterator[tuple[gym.Env, Callable[[], None]]]:
    """An environment, and a function that adds its present frame to the video at `path`."""
    ffmpeg = import_extra("imageio_ffmpeg", "A video", "imageio-ffmpeg pygame-ce")
    if path.suffix != ".mp4" or path.exists():
        raise SettingError(f"The video needs a new file whose name ends in .mp4, not {path}.")
    with contextlib.ExitStack() as stack:
        env = task.make(render_mode="rgb_array") if task.spec else task.make()
        stack.callback(close_env, env)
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


class _OpenGL:
    def open(self) -> None:
        import mujoco

        mujoco.GLContext(8, 8).make_current()

    def close(self) -> None:
        """The process ends."""


def _choose_mujoco_backend() -> None:
    if sys.platform != "linux" or os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY"):
        return
    # A process can load one OpenGL platform only, so each is tried in a process of its own.
    for backend in ("osmesa", "egl"):
        with Path(os.devnull).open("wb") as nowhere:
            probe = Child(_OpenGL, "OpenGL", log=nowhere, environment={"MUJOCO_GL": backend})
        with contextlib.closing(probe), contextlib.suppress(RunError):
            probe.call("open")
            probe.result()
            os.environ["MUJOCO_GL"] = backend
            return
    raise TaskError("Filming MuJoCo without a screen needs OSMesa or EGL. Install one: sudo apt-get install libosmesa6")
