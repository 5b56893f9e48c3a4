"""`train` and `resume`."""

import contextlib
import logging
import tempfile
from collections.abc import Sequence
from typing import Any

from taylorpg.envs.task import Factory
from taylorpg.errors import RunError, SettingError
from taylorpg.evaluation.stored_tasks import stored_source
from taylorpg.networks.agent import Agent, Summary, load
from taylorpg.settings import Settings
from taylorpg.storage.paths import PathLike
from taylorpg.storage.run import AGENT_TENSORS, RunFolder, locked
from taylorpg.system.cache import keep_compiled_code
from taylorpg.system.interrupts import Interrupts
from taylorpg.training import setup
from taylorpg.training.assembly import Assembly
from taylorpg.training.callbacks import checked_callbacks
from taylorpg.training.progress import Callback
from taylorpg.training.review import is_review_owed

log = logging.getLogger("taylorpg")


def train(
    env: setup.Source | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | Sequence[Callback] | None = None,
    eval_env: str | Factory | None = None,
    progress: bool = True,
    **settings: Any,
) -> Agent:
    """Train an agent. Its `summary` says how the run went.

    Any exception that stops training, Ctrl-C included, has the agent so far as its attribute `agent`.

    Args:
        env: A Gymnasium id, `module:Name-v0`, a function that makes a new environment, a vector environment, or a JAX
            task in gymnax's form.
        out: The run's folder. Without one nothing is kept but the agent that is returned.
        config: A TOML file of settings, which the other arguments override.
        callback: Called with a `Progress` after each update. It returns False to save and stop. Or a list of such.
        eval_env: The task that `eval_every` plays, if not the same one.
        progress: Whether to print the discounts and a progress bar.
        settings: Any of docs/settings.md, such as `steps`, `seed`, `gamma` or `limits`. Here `baseline` and
            `init_from` may also be controllers in memory, and `init_from` a table or a Minari dataset.
    """
    keep_compiled_code()
    chosen, out = setup.gather_settings(env, out, config, settings | setup.eval_env_setting(eval_env))
    callbacks = checked_callbacks(callback)
    with contextlib.ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts().caught())
        run = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        run.refuse_if_used()
        stack.enter_context(task := setup.open_task(str(chosen.task.env) if env is None else env, chosen))
        setup.require_trainable(task)
        setup.match_source(task, chosen, settings.get("init_from"))
        assembly = Assembly(
            run, task, setup.complete_for(task, chosen), setup.evaluation_task(task, chosen, eval_env), interrupts
        )
        with locked(run.path):
            run.refuse_if_used()
            assembly.prepare(settings.get("init_from"), settings.get("baseline"))
            run.write_settings(assembly.settings.with_every_constant())
            return assembly.carry_on(None, callbacks, progress)


def resume(
    run: PathLike,
    *,
    env: setup.Source | None = None,
    steps: int | None = None,
    workers: int | None = None,
    callback: Callback | Sequence[Callback] | None = None,
    eval_env: str | Factory | None = None,
    progress: bool = True,
) -> Agent:
    """Carry a run on from its last checkpoint.

    The result is the one that it would have had if never stopped, unless a warning and the `summary` say otherwise.

    Args:
        env: The factory or vector environment, for a run that was made from one.
        steps: A new total. The learning rate then follows the schedule for that total.
        workers: Processes that collect, which never changes the result.
        callback: Those that the run had, which cannot be stored.
        eval_env: The factory, for a run that was evaluated on one.
    """
    keep_compiled_code()
    folder, callbacks = RunFolder(run), checked_callbacks(callback)
    folder.read_settings()
    with Interrupts().caught() as interrupts, locked(folder.path):
        stored, changes = folder.read_settings(), {"steps": steps, "workers": workers}
        settings = stored.changed(**{name: value for name, value in changes.items() if value is not None})
        if isinstance(env, str) and stored.task.env not in (None, env):
            raise SettingError(f"{folder.path} trains on {stored.task.env}, not {env}. Leave env out.")
        checkpoint = folder.read_checkpoint()
        if checkpoint is None and (agent := _without_checkpoints(folder, stored, settings)):
            return _finished(agent, folder, progress)
        if checkpoint and checkpoint.steps > settings.run.total_steps:
            raise SettingError(
                f"{folder.path} already has {checkpoint.steps:,} steps. steps is the new total: give more than that."
            )
        is_finished = checkpoint and checkpoint.steps == settings.run.total_steps
        if eval_env is not None and not is_finished:
            settings = setup.with_eval_env(folder, settings, eval_env)
        elif not is_finished and checkpoint and checkpoint.info["format"] < 3 and settings.run.eval_every:
            log.warning("0.3.0 did not store eval_env. If this run had one, stop, and in Python pass it again.")
        with setup.open_task(stored_source(folder, stored, env, "resume"), settings) as task:
            if checkpoint:
                setup.match_checkpoint(task, checkpoint)
            else:
                setup.match_source(task, settings, folder.start if folder.start.exists() else None)
            plays = not is_finished or is_review_owed(folder, settings.task.limits, settings.run.total_steps)
            evaluated = setup.evaluation_task(task, settings, eval_env) if plays else None
            assembly = Assembly(folder, task, setup.complete_for(task, settings), evaluated, interrupts)
            kept = settings.changed(workers=stored.run.workers).with_every_constant()
            if kept != stored and not is_finished:
                folder.write_settings(kept)
            if not checkpoint:
                assembly.prepare()
            agent = assembly.carry_on(checkpoint, callbacks, progress)
    return _finished(agent, folder, progress) if is_finished else agent


def _finished(agent: Agent, run: RunFolder, progress: bool) -> Agent:
    if progress and agent.summary:
        print(f"{run.path} has already finished its {agent.summary.steps:,} steps. To extend it, give more steps.")
    return agent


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
