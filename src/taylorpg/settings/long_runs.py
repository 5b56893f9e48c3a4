"""Where the defaults of a long PPO run differ: it has steps to spare, so it does less work for each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

LONG_RUN = 500_000
_ENVS, _ROLLOUT = 16, 256
_MINIBATCH, _DESCENT = 256, {"epochs": 5, "learning_rate": 1e-3}


def for_a_long_run(groups: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`groups`, with a long run's defaults for the settings that `values` does not give."""
    run, optimiser = groups["run"], groups["optimiser"]
    if (
        run.steps < LONG_RUN
        or (optimiser.algo, optimiser.learner) != ("ppo", "adaptive")
        or groups["network"].recurrent
    ):
        return dict(groups)
    given = {name for name, value in values.items() if value is not None}
    if not given & {"envs", "rollout"}:
        run = replace(run, envs=_ENVS, rollout=_ROLLOUT)
    usual = _DESCENT | {"minibatch": min(_MINIBATCH, run.batch)}
    return {
        **groups,
        "run": run,
        "optimiser": replace(optimiser, **{name: usual[name] for name in usual.keys() - given}),
    }
