"""Models of Stable-Baselines3 and sb3-contrib as controllers."""

import inspect
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import load_from_zip_file

from taylorpg.envs.interface import Interface
from taylorpg.errors import RunError, SettingError, TaskError, describe_exception
from taylorpg.evaluation.controllers import Decide
from taylorpg.storage.paths import user_path


def opened(given: Any) -> Callable[[Interface, bool, np.random.Generator], Decide]:
    if isinstance(given, str | os.PathLike):
        policy, statistics = _read(user_path(given))
    else:
        policy, statistics = given.policy, given.get_vec_normalize_env()
        if statistics is None and _was_normalised(vars(given)):
            raise SettingError(
                "This model was trained under VecNormalize. Load it with that as its env, or give its file."
            )
    takes_masks = "action_masks" in inspect.signature(policy.predict).parameters

    def begin(interface: Interface, deterministic: bool, rng: np.random.Generator) -> Decide:
        state = None

        def decide(observation: Any, step: int, mask: np.ndarray | None) -> Any:
            nonlocal state
            seen = statistics.normalize_obs(observation) if statistics else observation
            options = {"action_masks": mask} if takes_masks else {}
            with torch.random.fork_rng([], enabled=not deterministic):
                if not deterministic:
                    torch.default_generator.manual_seed(int(rng.integers(2**31)))
                try:
                    action, state = policy.predict(seen, state, np.array([step == 0]), deterministic, **options)
                except ValueError as error:
                    raise TaskError(f"The SB3 model does not fit this task, with its wrappers. {error}") from error
            return interface.actions.single(action[None])

        return decide

    return begin


def _read(file: Path) -> tuple[Any, Any]:
    """The policy of a model of any algorithm, and its `VecNormalize` from the .pkl file of the same name."""
    try:
        stored: Any
        stored, weights, _ = load_from_zip_file(file, device="cpu")
        keywords = ({"use_sde": True} if stored.get("use_sde") else {}) | stored["policy_kwargs"]
        policy = stored["policy_class"](stored["observation_space"], stored["action_space"], lambda _: 0.0, **keywords)
        policy.load_state_dict(weights["policy"])
    except Exception as error:
        raise RunError(
            f"Stable-Baselines3 cannot open {file} ({describe_exception(error)}). Give a file that it saved."
        ) from error
    if (statistics := file.with_suffix(".pkl")).is_file():
        return policy, pickle.loads(statistics.read_bytes())
    if _was_normalised(stored):
        raise SettingError(f"{file} was trained under VecNormalize. Save that beside it, as {statistics}.")
    return policy, None


def _was_normalised(stored: dict[str, Any]) -> bool:
    """Only an on-policy model shows it. The others keep their last raw observation in any case."""
    return "gae_lambda" in stored and stored.get("_last_original_obs") is not None
