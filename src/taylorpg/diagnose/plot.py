"""The picture of a horizon measurement."""

import numpy as np
from matplotlib.figure import Figure

from taylorpg.diagnose.agreement import Agreement
from taylorpg.diagnose.measure import Measurement
from taylorpg.estimators.intervals import t_margin
from taylorpg.plotting import panels


def draw(measurement: Measurement, agreement: Agreement) -> Figure:
    figure, (values, gradients) = panels(2, size=(5.0, 3.8))
    places = np.arange(len(measurement.curves))
    for shift, label, samples in (
        (-0.08, "critic's estimate", measurement.estimated),
        (0.08, "realised", measurement.realised),
    ):
        values.errorbar(
            places + shift,
            np.ma.masked_invalid(samples).mean(axis=0).filled(np.nan),
            t_margin(samples),
            fmt="o",
            label=label,
        )
    values.set(title="Return from the start of an episode")
    values.legend()
    gradients.bar(places, agreement.noise, color="#e2e2e2", label="share that is noise")
    low, high = ((agreement.value + sign * agreement.margin).clip(-1, 1) for sign in (-1, 1))
    spans = [agreement.value - low, high - agreement.value]
    gradients.errorbar(places, agreement.value, spans, fmt="o-", label="agreement")
    gradients.set(title="Gradient, against the far-sighted one", ylim=(min(-0.1, low.min() - 0.05), 1.25))
    gradients.legend(ncols=2, loc="upper center")
    labels = [f"{curve.horizon:,.0f}" if curve.gamma < 1 else "∞" for curve in measurement.curves]
    for axes in (values, gradients):
        axes.set_xticks(places, labels, fontsize="small", rotation=45)
        axes.axvline(measurement.own, color="#555555", linestyle=":", lw=1)
        axes.set_xlabel("horizon in steps; the dotted line is this run's")
    return figure
