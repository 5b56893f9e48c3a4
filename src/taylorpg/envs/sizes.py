"""Refusing a discrete space that no network could hold, before anything of its size is made."""

from collections.abc import Sequence

from taylorpg.errors import TaskError
from taylorpg.system.limits import machine_memory

# 64 weights in float32, with their gradients and Adam's two moments.
_BYTES_PER_CHOICE = 64 * 4 * 4


def require_few_enough(label: str, choices: Sequence[int]) -> None:
    if choices and (needed := sum(choices) * _BYTES_PER_CHOICE) > (memory := machine_memory()):
        raise TaskError(
            f"The task's {label} has {sum(choices):,} discrete values, and each gets weights of its own. That needs "
            f"over {needed / 1e9:,.0f} GB of memory, and this machine has {memory / 1e9:,.1f} GB. Use a Box if it is a "
            "quantity, or a MultiDiscrete of its factors if it numbers their combinations."
        )
