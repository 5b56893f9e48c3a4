"""Is a run's discount too short, or too long? docs/horizon.md explains the measurement."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taylorpg.diagnose.agreement import compare
from taylorpg.diagnose.measure import MAX_STEPS, MIN_STEPS, measure
from taylorpg.diagnose.plot import draw
from taylorpg.diagnose.subject import Subject
from taylorpg.diagnose.verdict import Advice, Verdict, judge
from taylorpg.envs.task import Factory
from taylorpg.errors import SettingError
from taylorpg.plotting import house_style, save_figure
from taylorpg.settings import HORIZON_STEPS
from taylorpg.settings.fields import checked_number
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tidy import Row, write_csv
from taylorpg.system.interrupts import Interrupts


class Diagnosis(NamedTuple):
    """What `horizon` found."""

    verdict: Verdict
    rows: list[Row]
    """A row for each discount curve, from the shortest to γ' itself, as in horizon.csv."""
    plot: Path


def horizon(
    run: PathLike,
    *,
    env: str | Factory | None = None,
    steps: int = HORIZON_STEPS,
    seed: int = 0,
    vec_normalize: PathLike | None = None,
) -> Diagnosis:
    """Play `steps` steps with a run's agent, and write horizon.png, .svg and .csv into its folder.

    Args:
        run: A run's folder; or NAME.zip that Stable-Baselines3 saved, whose results go beside it as NAME-horizon.
            Opening such a file runs the code that is pickled in it.
        env: The task, for a run from a factory or for such a model.
        vec_normalize: The file that the model's `VecNormalize` saved.
    """
    steps = checked_number("steps", steps, int, MIN_STEPS, MAX_STEPS)
    seed = checked_number("seed", seed, int, 0, 2**63 - 1)
    path = user_path(run)
    is_sb3 = path.suffix == ".zip" and not path.is_dir()
    folder, name = (path.parent, f"{path.stem}-horizon") if is_sb3 else (path, "horizon")
    # On a busy machine BLAS's threads wait for each other, and make these products fifty times as slow.
    with (
        Interrupts().caught(),
        _subject(path, is_sb3, env, vec_normalize) as subject,
        threadpool_limits(1, user_api="blas"),
    ):
        found = measure(subject, steps, seed)
    agreement = compare(found.gradients)
    estimated, realised = (np.ma.masked_invalid(x).mean(axis=0).tolist() for x in (found.estimated, found.realised))
    rows: list[Row] = [
        {
            "order": "far-sighted" if curve is found.curves[-1] else curve.order,
            "gamma": curve.gamma,
            "horizon": curve.horizon if curve.gamma < 1 else None,
            "estimated_value": estimated[place],
            "realised_return": realised[place],
            "agreement": agreement.value[place],
            "agreement_margin": agreement.margin[place],
            "noise_share": agreement.noise[place],
        }
        for place, curve in enumerate(found.curves)
    ]
    write_csv(folder / f"{name}.csv", rows)
    with house_style():
        save_figure(draw(found, agreement), folder, name)
    verdict = judge(found.gradients, found.curves, found.own, found.was_cut, Advice(is_sb3, subject.is_automatic))
    return Diagnosis(verdict, rows, folder / f"{name}.png")


def _subject(
    path: Path, is_sb3: bool, env: str | Factory | None, statistics: PathLike | None
) -> AbstractContextManager[Subject]:
    """One kind needs PyTorch and the other JAX."""
    if is_sb3:
        from taylorpg.diagnose.sb3_model import sb3_model

        return sb3_model(path, env, None if statistics is None else user_path(statistics))
    if statistics is not None:
        raise SettingError(f"vec_normalize is for a .zip file of Stable-Baselines3's, which {path} is not. Drop it.")
    from taylorpg.diagnose.stored_run import stored_run

    return stored_run(RunFolder(path), env)
