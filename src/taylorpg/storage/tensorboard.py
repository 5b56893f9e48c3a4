"""A run's metrics for TensorBoard."""

import math
from collections.abc import Mapping
from pathlib import Path

from taylorpg.errors import import_extra
from taylorpg.storage.files import writing


def writer_class() -> type:
    return import_extra("tensorboardX", "TensorBoard output", "tensorboardX").SummaryWriter


class TensorBoard:
    """Carries on after step `done`, and hides whatever was written past it."""

    def __init__(self, run: Path, done: int) -> None:
        with writing(run / "tensorboard"):
            self._writer = writer_class()(str(run / "tensorboard"), purge_step=done + 1)

    def write(self, row: Mapping[str, float], prefix: str = "") -> None:
        for name, value in row.items():
            if name not in ("update", "steps") and not math.isnan(value):
                self._writer.add_scalar(prefix + name, value, row["steps"])

    def close(self) -> None:
        self._writer.close()
