"""Wrappers that are named in text, so that a run can store them."""

import ast
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from taylorpg.envs.masks import expose_hidden_mask
from taylorpg.errors import SettingError, TaskError, suggest


class WrapperCall(NamedTuple):
    module: str
    name: str
    arguments: list[Any]
    keywords: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "WrapperCall":
        """From `Name`, `module.Name` or `module:Name`, with any arguments in brackets as Python literals."""
        path, bracket, rest = text.strip().partition("(")
        module, _, name = path.strip().replace(":", ".").rpartition(".")
        try:
            call: Any = ast.parse(f"wrapper{bracket or '()'}{rest}", mode="eval").body
            keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            return cls(module or "gymnasium.wrappers", name, [*map(ast.literal_eval, call.args)], keywords)
        except (SyntaxError, ValueError, AttributeError):
            raise SettingError(
                f"Cannot read the wrapper {text!r}. Write it as a call without the environment, with plain Python "
                'values: "FrameStackObservation(stack_size=4)". For other values, pass a factory.'
            ) from None


def wrap(env: gym.Env, calls: Sequence[WrapperCall]) -> gym.Env:
    """Only wrapper classes are called, since the text may come from someone else's run."""
    try:
        for call in calls:
            module = importlib.import_module(call.module)
            kind = getattr(module, call.name, None)
            if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
                near = suggest(call.name, dir(module), otherwise="Name a subclass of gymnasium.Wrapper.")
                raise TaskError(f"{call.module} has no wrapper {call.name!r}. {near}")
            env = kind(env, *call.arguments, **call.keywords)
        expose_hidden_mask(env)
    except BaseException:
        env.close()
        raise
    return env
