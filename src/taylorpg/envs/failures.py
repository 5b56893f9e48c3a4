"""What a task's own code raises, as messages that name the cause and the cure."""

import contextlib
import logging
import re
import weakref
from collections.abc import Iterator
from typing import NoReturn

import gymnasium as gym

from taylorpg.errors import SettingError, TaskError, describe_exception

OLD_API = (
    "If it was written for the old Gym API, update it: subclass gymnasium.Env with gymnasium.spaces, let "
    "reset(self, *, seed=None, options=None) return (observation, info), and let step return (observation, reward, "
    "terminated, truncated, info). Or wrap it in shimmy.GymV21CompatibilityV0(env=...)."
)
# What Python and Gymnasium's own wrappers say when they meet that API.
_OLD_API_SIGNS = re.compile(
    r"reset\(\) got an unexpected keyword|expected 5, got 4|inherit from (the )?`?gymnasium|to be a `gymnasium.Env`"
)

log = logging.getLogger("taylorpg")
_closed: weakref.WeakValueDictionary[int, gym.Env] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def task_failures(subject: str = "The task") -> Iterator[None]:
    """Report whatever goes wrong in the body as the task's failure."""
    try:
        yield
    except TaskError:
        raise
    except SettingError as error:
        raise TaskError(f"The task broke Gymnasium's interface: {error}") from error
    except Exception as error:
        cure = f" {OLD_API}" if _OLD_API_SIGNS.search(str(error)) else ""
        raise TaskError(f"{subject} raised {describe_exception(error)}.{cure}") from error
    except SystemExit as error:
        # A subclass is our own SIGTERM. A task's exit(0) must not pass for a finished run.
        if type(error) is not SystemExit:
            raise
        raise TaskError(f"{subject} raised {describe_exception(error)}. Remove its call to exit.") from error


def fail_at(error: BaseException, place: str) -> NoReturn:
    """Raise `error` as `task_failures` does, with where it happened if it does not say so yet."""
    try:
        with task_failures():
            raise error
    except TaskError as failure:
        if not vars(failure).get("is_placed"):
            failure.args = (f"{failure} This was on {place}.",)
            vars(failure)["is_placed"] = True
        raise


def moment(steps: int, stream: int) -> str:
    return f"{f'step {steps}' if steps else 'the reset'} of an episode, in environment {stream}"


def close_env(env: gym.Env) -> None:
    """A failure here must not cost a finished run its result, or hide the error that ended it."""
    _closed[id(env.unwrapped)] = env.unwrapped
    try:
        with task_failures("The task's close"):
            env.close()
    except TaskError as error:
        log.warning("%s", error)


def warn_if_closed(env: gym.Env) -> None:
    if id(env.unwrapped) in _closed:
        log.warning("The factory returned an environment that has been closed. Let it make a new one each call.")
