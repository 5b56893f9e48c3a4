"""Policy gradients that reach a long horizon from values learnt at a short one."""

import importlib
from typing import TYPE_CHECKING, Any

from taylorpg.errors import RunError, SettingError, TaskError, TaylorPGError
from taylorpg.estimators import advantages
from taylorpg.expansion import Expansion

if TYPE_CHECKING:
    from taylorpg.learn.agent import Agent, load
    from taylorpg.learn.api import resume, train
    from taylorpg.learn.evaluation import evaluate
    from taylorpg.learn.loop import Progress
    from taylorpg.study.horizon import horizon

# These load Gymnasium, so they wait until they are asked for.
_LAZY = {
    "Agent": "learn.agent",
    "Progress": "learn.loop",
    "evaluate": "learn.evaluation",
    "horizon": "study.horizon",
    "load": "learn.agent",
    "resume": "learn.api",
    "train": "learn.api",
}

__all__ = [
    "Agent",
    "Expansion",
    "Progress",
    "RunError",
    "SettingError",
    "TaskError",
    "TaylorPGError",
    "advantages",
    "evaluate",
    "horizon",
    "load",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'taylorpg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"taylorpg.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
