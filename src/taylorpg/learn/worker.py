"""The program that each extra collecting process runs. It obeys pickled calls on standard input."""

import contextlib
import os
import pickle
import queue
import signal
import threading
import traceback
from typing import Any, BinaryIO

import gymnasium as gym
import numpy as np

from taylorpg.envs.batch import GymnasiumBatch
from taylorpg.envs.task import Interface, Task, describe_exception
from taylorpg.errors import TaskError
from taylorpg.learn.collect import LocalCollector
from taylorpg.learn.processes import private_stdin

_SAMPLE_STEPS = 3


def behaviour(task: Task) -> str:
    """A sample of what the task does, to tell whether it is the same task in two processes."""
    with contextlib.closing(task.make()) as env:
        seen: list[Any] = [Interface.of(env)]
    actions = task.interface.actions
    action = np.full((1, actions.size), 0.5 if actions.continuous else 0)
    # A failure is left for the run to meet, where it can name the step.
    with contextlib.closing(GymnasiumBatch(task, 1)) as batch, contextlib.suppress(Exception):
        seen.append(batch.reset(0, seed=0).tolist())
        for _ in range(_SAMPLE_STEPS):
            outcome = batch.step(actions.decode(action))
            seen.append([array.tolist() for array in outcome])
            if outcome.terminated[0] or outcome.truncated[0]:
                break
    return repr(seen)


class _Service:
    collector: LocalCollector

    def open(self, pickled_task: bytes, seed: int, copies: range) -> str:
        registry, task = pickle.loads(pickled_task)
        gym.registry.update(registry)
        self.collector = LocalCollector(task, seed, copies)
        return behaviour(task)

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return getattr(self if method == "open" else self.collector, method)(*arguments)
        except Exception as error:
            # A fresh error, since the task's own class of exception may not survive pickling.
            failure = TaskError(str(error) if isinstance(error, TaskError) else describe_exception(error))
            failure.add_note(f"In a worker process:\n{traceback.format_exc()}")
            return failure


def _listen(source: BinaryIO, calls: queue.SimpleQueue) -> None:
    """Pass calls on. The pipe closes when the parent dies, however it dies, and so then does this process."""
    try:
        while True:
            calls.put(pickle.load(source))
    finally:
        os._exit(1)


def main() -> None:
    # Schedulers signal every process of a job. The parent saves, and then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    source, replies = os.fdopen(private_stdin(), "rb"), os.fdopen(os.dup(1), "wb")
    # What the task prints must not land among the replies.
    os.dup2(2, 1)
    calls: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, calls), daemon=True).start()
    service = _Service()
    with contextlib.suppress(BrokenPipeError):
        for method, arguments in iter(calls.get, None):
            pickle.dump(service.answer(method, arguments), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    service.answer("close", ())
    os._exit(0)


if __name__ == "__main__":
    main()
