"""Is a run's discount too short? docs/horizon.md explains the measurement."""

from pathlib import Path
from typing import NamedTuple

from taylorpg.envs.task import Factory
from taylorpg.runs.folder import PathLike, RunFolder
from taylorpg.study.figures import house_style, save_figure
from taylorpg.study.horizon.agreement import Verdict, compare, judge
from taylorpg.study.horizon.measure import measure
from taylorpg.study.horizon.plot import draw
from taylorpg.study.tidy import Row, write_csv

STEPS = 400_000


class Diagnosis(NamedTuple):
    verdict: Verdict
    rows: list[Row]
    """A row for each order and a last one for γ' itself, as in horizon.csv."""
    plot: Path


def horizon(run: PathLike, *, env: str | Factory | None = None, steps: int = STEPS, seed: int = 0) -> Diagnosis:
    """Play about `steps` steps with a run's agent, and write horizon.png, .svg and .csv into its folder."""
    folder = RunFolder(run)
    measurement = measure(folder, env, steps, seed)
    agreement = compare(measurement.gradients)
    verdict = judge(agreement, measurement.orders, measurement.own_order)
    rows: list[Row] = [
        {
            "order": "far-sighted" if curve is measurement.curves[-1] else curve.order,
            "horizon": curve.horizon if curve.gamma < 1 else None,
            "estimated_value": measurement.estimated[:, place].mean(),
            "realised_return": measurement.realised[:, place].mean(),
            "agreement": agreement.value[place],
            "agreement_margin": agreement.margin[place],
            "noise_share": agreement.noise[place],
        }
        for place, curve in enumerate(measurement.curves)
    ]
    write_csv(folder.path / "horizon.csv", rows)
    with house_style():
        save_figure(draw(measurement, agreement), folder.path, "horizon")
    return Diagnosis(verdict, rows, folder.path / "horizon.png")
