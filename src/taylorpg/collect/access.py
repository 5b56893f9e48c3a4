"""A callback's way to every environment of a run."""

from collections.abc import Callable, Sequence
from typing import Any


class Environments:
    """All of a run's environments, wherever they are stepped, with the methods of Gymnasium's vector environments."""

    def __init__(self, count: int, apply: Callable[[str, str, Sequence[Any]], list[Any]]) -> None:
        self.num_envs: int = count
        self._apply = apply
        self.changes = 0  # How often `set_attr` and `call` have been used.

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each environment's attribute, from the outermost wrapper that has it."""
        return tuple(self._apply("get_attr", name, [None] * self.num_envs))

    def set_attr(self, name: str, values: Any) -> None:
        """Give all environments one value, or each its own from a list or tuple that has one for each."""
        has_one_each = isinstance(values, list | tuple) and len(values) == self.num_envs
        self.changes += 1
        self._apply("set_attr", name, values if has_one_each else [values] * self.num_envs)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, and return the results."""
        self.changes += 1
        return tuple(self._apply("call", name, [(args, kwargs)] * self.num_envs))
