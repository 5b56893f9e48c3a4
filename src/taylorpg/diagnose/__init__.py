"""Is a run's discount too short, or too long? docs/horizon.md explains the measurement."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taylorpg.diagnose.agreement import compare
from taylorpg.diagnose.measure import measure
from taylorpg.diagnose.plot import draw
from taylorpg.diagnose.verdict import Verdict, judge
from taylorpg.envs.task import Factory
from taylorpg.plotting import house_style, save_figure
from taylorpg.settings import HORIZON_STEPS
from taylorpg.storage.paths import PathLike
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tidy import Row, write_csv
from taylorpg.system.interrupts import Interrupts


class Diagnosis(NamedTuple):
    """What `horizon` found."""

    verdict: Verdict
    rows: list[Row]
    """A row for each discount curve, from the shortest to γ' itself, as in horizon.csv."""
    plot: Path


def horizon(run: PathLike, *, env: str | Factory | None = None, steps: int = HORIZON_STEPS, seed: int = 0) -> Diagnosis:
    """Play `steps` steps with a run's agent, and write horizon.png, .svg and .csv into its folder."""
    folder = RunFolder(run)
    # On a busy machine BLAS's threads wait for each other, and make these products fifty times as slow.
    with Interrupts().caught(), threadpool_limits(1, user_api="blas"):
        found = measure(folder, env, steps, seed)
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
    write_csv(folder.path / "horizon.csv", rows)
    with house_style():
        save_figure(draw(found, agreement), folder.path, "horizon")
    return Diagnosis(judge(found.gradients, found.curves, found.own, found.was_cut), rows, folder.path / "horizon.png")
