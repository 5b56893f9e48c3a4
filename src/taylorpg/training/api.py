"""`train` and `resume`."""

import contextlib
import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits

from taylorpg.collect.pool import Pool, worker_count
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import RunError, SettingError
from taylorpg.networks.agent import Agent, Summary, load
from taylorpg.settings import Settings
from taylorpg.storage.paths import PathLike
from taylorpg.storage.run import AGENT_TENSORS, Checkpoint, RunFolder, locked
from taylorpg.system.interrupts import Interrupts
from taylorpg.training import setup
from taylorpg.training.display import progress_bar
from taylorpg.training.progress import Callback

log = logging.getLogger("taylorpg")


def train(
    env: str | Factory | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Any,
) -> Agent:
    """Train an agent. Its `summary` says how the run went.

    Any exception that stops training, Ctrl-C included, has the agent so far as its attribute `agent`.

    Args:
        env: A Gymnasium id, `module:Name-v0`, or a function that makes a new environment.
        out: The run's folder. Without one nothing is kept but the agent that is returned.
        config: A TOML file of settings, which the other arguments override.
        callback: Called with a `Progress` after each update. It returns False to save and stop.
        progress: Whether to print the discounts and a progress bar.
        settings: Any of docs/settings.md, such as `steps`, `seed`, `gamma` or `order`.
    """
    chosen, out = setup.gather_settings(env, out, config, settings)
    with contextlib.ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts().caught())
        run = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        run.refuse_if_used()
        task = stack.enter_context(Task(str(chosen.task.env) if env is None else env, chosen.task))
        setup.require_trainable(task)
        chosen = setup.complete_for(task, chosen)
        with locked(run.path):
            run.refuse_if_used()
            run.write_settings(chosen)
            return _carry_on(run, None, task, chosen, interrupts, callback, progress)


def resume(
    run: PathLike,
    *,
    env: str | Factory | None = None,
    steps: int | None = None,
    workers: int | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Agent:
    """Carry a run on from its last checkpoint.

    The result is the one that it would have had if never stopped, unless a warning and the `summary` say otherwise.

    Args:
        env: The factory, for a run that was made from one.
        steps: A new total. The learning rate then follows the schedule for that total.
        workers: Processes that collect, which never changes the result.
    """
    folder = RunFolder(run)
    folder.read_settings()
    with Interrupts().caught() as interrupts, locked(folder.path):
        stored, changes = folder.read_settings(), {"steps": steps, "workers": workers}
        settings = stored.changed(**{name: value for name, value in changes.items() if value is not None})
        if isinstance(env, str) and stored.task.env not in (None, env):
            raise SettingError(f"{folder.path} trains on {stored.task.env}, not {env}. Leave env out.")
        checkpoint = folder.read_checkpoint()
        if checkpoint is None and (agent := _without_checkpoints(folder, stored, settings)):
            return agent
        if checkpoint and checkpoint.steps > settings.run.total_steps:
            raise SettingError(
                f"{folder.path} already has {checkpoint.steps:,} steps. steps is the new total: give more than that."
            )
        with setup.stored_task(folder, stored, env, "resume") as task:
            if checkpoint:
                setup.match_checkpoint(task, checkpoint)
            settings = setup.complete_for(task, settings)
            if stored.run.steps != settings.run.steps:
                folder.write_settings(stored.changed(steps=settings.run.steps))
            return _carry_on(folder, checkpoint, task, settings, interrupts, callback, progress)


def _without_checkpoints(run: RunFolder, stored: Settings, wanted: Settings) -> Agent | None:
    """The agent of a finished run whose checkpoints are gone; None for a run that stopped before its first."""
    last = max(run.metrics.rows(), key=lambda row: row["steps"], default={"steps": 0, "update": 0})
    if not (run.path / AGENT_TENSORS).exists() and last["update"] <= max(1, stored.run.updates // 10):
        return None
    steps = int(last["steps"])
    if steps != wanted.run.total_steps or not (run.path / AGENT_TENSORS).exists():
        raise RunError(f"{run.checkpoints} is gone or empty, so the run cannot carry on. {run.cure_for_loss()}")
    agent = load(run.path)
    agent.summary = Summary(steps, run.final_return(steps), steps / last["seconds"], steps, 0)
    return agent


def _carry_on(
    run: RunFolder,
    checkpoint: Checkpoint | None,
    task: Task,
    settings: Settings,
    interrupts: Interrupts,
    callback: Callback | None,
    progress: bool,
) -> Agent:
    architecture, done = setup.architecture_for(task, settings), checkpoint.steps if checkpoint else 0
    is_unfinished = done < settings.run.total_steps
    with contextlib.ExitStack() as stack:
        # Workers have one BLAS thread, and the same arithmetic here keeps a seed's result the same.
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        callbacks = [stack.enter_context(progress_bar(task.name, settings, done))] if progress else []
        pool = stack.enter_context(contextlib.closing(Pool(task, settings.run))) if is_unfinished else None
        # JAX loads here, while the workers start.
        from taylorpg.training.learner import Learner
        from taylorpg.training.loop import train_to_the_end
        from taylorpg.training.record import Recorder
        from taylorpg.training.state import load_state

        state = load_state(run, checkpoint, architecture, settings)
        if unsaved := tuple(state.episodes.unsaved_state() if is_unfinished else ()):
            log.warning(
                "The checkpoint cannot hold %s, which outlives the task's reset. The run carries on, but may not be "
                "exactly the same as one never stopped.",
                " or ".join(unsaved),
            )
        recorder = stack.enter_context(Recorder(run, task.name, architecture, settings, state, interrupts))
        if pool:
            thread = stack.enter_context(ThreadPoolExecutor(1)) if worker_count(settings.run) > 1 else None
            callbacks += [callback] if callback else []
            train_to_the_end(pool, Learner(architecture, settings, thread), recorder, callbacks)
    interrupts.check()
    agent, steps, lost = recorder.agent, recorder.steps, pool.lost_episodes if pool else 0
    agent.summary = Summary(steps, run.final_return(steps), steps / recorder.state.seconds, done, lost, unsaved)
    return agent
