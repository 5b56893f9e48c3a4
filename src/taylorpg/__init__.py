"""Policy gradients that reach a long horizon from values learnt at a short one."""

import importlib
from typing import TYPE_CHECKING, Any

from taylorpg.errors import RunError, SettingError, TaskError, TaylorPGError
from taylorpg.estimators import advantages
from taylorpg.expansion import Expansion

if TYPE_CHECKING:
    from taylorpg.diagnose import horizon
    from taylorpg.evaluation.api import evaluate
    from taylorpg.evaluation.comparing import Comparison, compare
    from taylorpg.networks.agent import Agent, load
    from taylorpg.networks.export import export
    from taylorpg.training.api import resume, train
    from taylorpg.training.progress import Progress

# These load Gymnasium, so they wait until they are asked for.
_LAZY = {
    "Agent": "networks.agent",
    "Comparison": "evaluation.comparing",
    "compare": "evaluation.comparing",
    "Progress": "training.progress",
    "export": "networks.export",
    "evaluate": "evaluation.api",
    "horizon": "diagnose",
    "load": "networks.agent",
    "resume": "training.api",
    "train": "training.api",
}

__all__ = [
    "Agent",
    "Comparison",
    "Expansion",
    "Progress",
    "RunError",
    "SettingError",
    "TaskError",
    "TaylorPGError",
    "advantages",
    "compare",
    "evaluate",
    "export",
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
